"""How to run a recurrence: as one kernel if it is small, and else as a loop of the plan with a turn for each step."""

import itertools
from collections.abc import Callable, Sequence

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, retyped, row_major
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT64, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.regions import Scope, State, Turn, branch, repeat
from rocm_ep._compiler.primitives.rewrite import inline_maps, read
from rocm_ep._compiler.primitives.tensor import Evaluation, Map, Tensor, next_serial
from rocm_ep._compiler.primitives.whole import Cell, Direction, Recurrence
from rocm_ep._compiler.selection.steps import Steps, suits_one_kernel
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim

# Given a state, a first gate and a count of gates: the state times their part of R.
_TimesR = Callable[[Tensor, int, int], Tensor]


def select_recurrence(scope: Scope, recurrence: Recurrence) -> Sequence[Tensor]:
    layer = _Layer(recurrence)
    sides = [lambda _: _as_one_kernel(layer), lambda inner: _as_a_loop(inner, layer)]
    return branch(scope, layer.suits_one_kernel, sides)


def _as_one_kernel(layer: "_Layer") -> Sequence[Tensor]:
    stages, units = layer.products_in_a_step, layer.shape[2]
    step, gate, depth, *loop = new_variables((stages * layer.steps, layer.gates + 1 - stages, units, *layer.shape))
    at, dtype, first_serial = index_of(loop), layer.initial[0].dtype, next_serial()

    def spelled_out(state: Tensor) -> Expression:
        value = read(state, at)
        while (inlined := inline_maps(value, lambda tensor: tensor.serial > first_serial)) is not value:
            value = inlined
        return value

    first = [read(state, at) for state in layer.initial]
    if stages == 1:
        states = [_results(layer, layer.gates + which) for which in range(len(first))]
        sums, row = _results(layer, *range(layer.gates)), gate.dim
        hidden, *others = map(spelled_out, layer.take_step(step.dim, states, lambda *_: sums))
    else:
        is_second = dims.mod(step.dim, 2)
        hidden, *others = _half_a_step(layer, dims.floor_div(step.dim, 2), scalar.condition(is_second), spelled_out)
        first, row = first * 3, dims.select(is_second, 2, gate.dim)
    weight = read(layer.r[0], (at[0], row * units + at[2], depth.dim))
    pairs = zip(first, (scalar.cast(hidden, dtype), *others), strict=True)
    primitive = Steps(step, tuple(loop[:2]), loop[2], gate, depth, weight, *itertools.chain.from_iterable(pairs))
    shape = (step.extent + 1, len(first), *layer.shape)
    rows = Tensor(shape, FLOAT32, primitive, row_major(len(shape)))
    last = [
        _view(layer.shape, lambda i, which=which: read(rows, (step.extent, which, *i)))
        for which in range(len(layer.initial))
    ]
    sequence = _view((layer.steps, *layer.shape), lambda i: read(rows, (stages * (i[0] + 1), 0, *i[1:])))
    return layer.outputs(last, sequence)


def _half_a_step(
    layer: "_Layer", turn: Dim, is_second: Expression, spelled_out: Callable[[Tensor], Expression]
) -> Sequence[Expression]:
    """The next states of a GRU that resets its hidden state before it multiplies that for the candidate.

    They are what the next half multiplies, the hidden state, and the update gate's sum, kept for the second half.
    """
    first_sum, second_sum, _, hidden, waiting_sum = range(5)
    multiplied = []

    def times_r(state: Tensor, first_gate: int, gates: int) -> Tensor:
        multiplied.append(state)
        return _results(layer, first_sum) if first_gate else _results(layer, waiting_sum, second_sum)

    new = spelled_out(*layer.take_step(turn, [_results(layer, hidden)], times_r))
    halfway = spelled_out(multiplied[-1]), scalar.result(FLOAT32, hidden)
    return *(scalar.where(is_second, new, other) for other in halfway), scalar.result(FLOAT32, first_sum)


def _results(layer: "_Layer", *places: int) -> Tensor:
    """Some of the kernel's results for each unit, one after the other as gates are."""
    units = layer.shape[2]

    def element(index: Index) -> Expression:
        value = scalar.result(FLOAT32, places[0])
        for gate, place in enumerate(places[1:], 1):
            is_gate = scalar.condition(dims.equal(dims.floor_div(index[2], units), gate))
            value = scalar.where(is_gate, scalar.result(FLOAT32, place), value)
        return value

    return _view((*layer.shape[:2], len(places) * units), element)


def _view(shape: Sequence[Dim], element: Callable[..., Expression]) -> Tensor:
    loop = new_variables(shape)
    return Tensor(tuple(shape), FLOAT32, Map(loop, element(index_of(loop)), Evaluation.VIEW), row_major(len(loop)))


def _as_a_loop(scope: Scope, layer: "_Layer") -> Sequence[Tensor]:
    def take_turn(inner: Scope, turn: Dim, state: State) -> Turn:
        following = layer.take_step(turn, state.tensors, layer.times_r)
        return Turn(State(following), following[:1] * layer.keeps_sequence)

    # Only the hidden state goes into a GEMM. LSTM's cell state stays wide.
    first = [layer.initial[0], *(retyped(x, compute_type(x.dtype)) for x in layer.initial[1:])]
    last = repeat(scope, layer.steps, State(first), take_turn)
    return layer.outputs(last.state.tensors, *last.yielded)


class _Layer:
    """The arithmetic of one step."""

    def __init__(self, recurrence: Recurrence) -> None:
        projected, self._bias, self._lengths, self._peepholes, hidden, memory, *r = recurrence.inputs
        assert projected is not None
        self._recurrence, self._projected = recurrence, projected
        self.r = [tensor for tensor in r if tensor]
        self.initial = [state for state in (hidden, memory) if state]
        self.shape, self.steps = self.initial[0].shape, projected.shape[1]
        self._hidden, self.gates, self.keeps_sequence = self.shape[2], recurrence.cell.value, recurrence.keeps_sequence

    def place(self, index: Index, turn: Dim) -> tuple[Dim, Expression]:
        """The step that a turn takes, which is also the turn that takes a step, and whether there is one."""
        backwards = 1 if self._recurrence.direction is Direction.REVERSE else index[0]
        if self._lengths is None:
            return dims.select(backwards, self.steps - 1 - turn, turn), scalar.TRUE
        length = scalar.cast(read(self._lengths, index[1:2]), INT64)
        in_range = scalar.all_of([scalar.at_least(length, 0), scalar.at_least(scalar.integer(self.steps), length)])
        valid = scalar.checked(in_range, self._recurrence.bad_length)
        mirrored = scalar.subtract(length, scalar.integer(turn + 1))
        step = scalar.where(scalar.condition(backwards), mirrored, scalar.integer(turn))
        exists = scalar.all_of([valid, scalar.less(scalar.integer(turn), length)])
        return scalar.clamped_lookup(step, self.steps), exists

    @property
    def products_in_a_step(self) -> int:
        return 1 + (self._recurrence.cell is Cell.GRU and not self._recurrence.linear_before_reset)

    @property
    def suits_one_kernel(self) -> Dim:
        """That takes plain weights."""
        if len(self.r) > 1 or compute_type(self.r[0].dtype) != FLOAT32 or self.steps == 1:
            return 0
        steps = self.steps * self.products_in_a_step
        return suits_one_kernel(steps, self.shape[0] * self.shape[1], self._hidden, self.gates)

    def take_step(self, turn: Dim, states: Sequence[Tensor], times_r: _TimesR) -> list[Tensor]:
        def unless_ended(new: Tensor, old: Tensor) -> Tensor:
            return compute(
                self.shape, old.dtype, lambda i: scalar.where(self.place(i, turn)[1], read(new, i), read(old, i))
            )

        match self._recurrence.cell:
            case Cell.RNN:
                following = self._rnn(turn, times_r, *states)
            case Cell.GRU:
                following = self._gru(turn, times_r, *states)
            case Cell.LSTM:
                following = self._lstm(turn, times_r, *states)
        return list(map(unless_ended, following, states))

    def outputs(self, last: Sequence[Tensor], turns: Tensor | None = None) -> list[Tensor]:
        """From the last states, and the hidden state after each turn."""
        dtype = self.initial[0].dtype

        def final(state: Tensor) -> Tensor:
            return compute(self.shape, dtype, lambda index: read(state, index, self.place(index, 0)[1]))

        def in_sequence(index: Index) -> Expression:
            assert turns is not None
            turn, exists = self.place(index[1:], index[0])
            return read(turns, (turn, *index[1:]), exists)

        sequence = [compute((self.steps, *self.shape), dtype, in_sequence)] if self.keeps_sequence else []
        return [*map(final, last), *sequence]

    def _rnn(self, turn: Dim, times_r: _TimesR, h: Tensor) -> Sequence[Tensor]:
        recurrent = times_r(h, 0, 1)
        return [compute(self.shape, h.dtype, lambda i: self._activate(0, i, self._total(turn, recurrent, i, 0)))]

    def _gru(self, turn: Dim, times_r: _TimesR, h: Tensor) -> Sequence[Tensor]:
        update, reset, candidate = range(3)
        resets_late = self._recurrence.linear_before_reset
        recurrent = times_r(h, 0, 3 if resets_late else 2)

        def opening(index: Index, gate: int) -> Expression:
            return self._activate(0, index, self._total(turn, recurrent, index, gate))

        if not resets_late:
            remembered = compute(self.shape, h.dtype, lambda i: scalar.multiply(opening(i, reset), read(h, i)))
            recalled = times_r(remembered, candidate, 1)

        def element(index: Index) -> Expression:
            if resets_late:
                memory = self._biased(self._gate(recurrent, index, candidate), index, candidate, 1)
                memory = scalar.multiply(opening(index, reset), memory)
            else:
                memory = self._biased(read(recalled, index), index, candidate, 1)
            new = self._activate(1, index, scalar.add(self._from_input(turn, index, candidate), memory))
            z = opening(index, update)
            return scalar.add(scalar.multiply(scalar.subtract(1, z), new), scalar.multiply(z, read(h, index)))

        return [compute(self.shape, h.dtype, element)]

    def _lstm(self, turn: Dim, times_r: _TimesR, h: Tensor, c: Tensor) -> Sequence[Tensor]:
        entry, exit_, forget, candidate = range(4)
        recurrent = times_r(h, 0, 4)

        def opening(index: Index, gate: int, memory: Tensor) -> Expression:
            value = self._total(turn, recurrent, index, gate)
            if self._peepholes is not None:
                weight = read(self._peepholes, (index[0], gate * self._hidden + index[2]))
                value = scalar.add(value, scalar.multiply(weight, read(memory, index)))
            return self._activate(0, index, value)

        def next_memory(index: Index) -> Expression:
            admitted = opening(index, entry, c)
            kept = scalar.subtract(1, admitted) if self._recurrence.input_forget else opening(index, forget, c)
            new = self._activate(1, index, self._total(turn, recurrent, index, candidate))
            return scalar.add(scalar.multiply(kept, read(c, index)), scalar.multiply(admitted, new))

        memory = compute(self.shape, c.dtype, next_memory)

        def next_hidden(index: Index) -> Expression:
            shown = self._activate(2, index, read(memory, index), clipped=False)
            return scalar.multiply(opening(index, exit_, memory), shown)

        return compute(self.shape, h.dtype, next_hidden), memory

    def times_r(self, state: Tensor, first_gate: int, gates: int) -> Tensor:
        return self._recurrence.times_r(state, self.r, first_gate * self._hidden, gates * self._hidden)

    def _activate(self, role: int, index: Index, value: Expression, *, clipped: bool = True) -> Expression:
        activations, clip = self._recurrence.activations, self._recurrence.clip
        if clipped and clip is not None:
            value = scalar.clamp(value, -clip, clip)
        roles = len(activations) // (2 if self._recurrence.direction is Direction.BIDIRECTIONAL else 1)
        results = [function(value) for function in activations[role::roles]]
        return scalar.where(scalar.condition(dims.equal(index[0], 0)), results[0], results[-1])

    def _total(self, turn: Dim, recurrent: Tensor, index: Index, gate: int) -> Expression:
        total = scalar.add(self._from_input(turn, index, gate), self._gate(recurrent, index, gate))
        return self._biased(total, index, gate, 1)

    def _from_input(self, turn: Dim, index: Index, gate: int) -> Expression:
        place = (index[0], self.place(index, turn)[0], index[1], gate * self._hidden + index[2])
        return self._biased(read(self._projected, place), index, gate, 0)

    def _gate(self, recurrent: Tensor, index: Index, gate: int) -> Expression:
        return read(recurrent, (*index[:2], gate * self._hidden + index[2]))

    def _biased(self, value: Expression, index: Index, gate: int, half: int) -> Expression:
        """Adds the gate's bias for the input (`half` 0) or for the state (1)."""
        if self._bias is None:
            return value
        gates = half * self._recurrence.cell.value + gate
        return scalar.add(value, read(self._bias, (index[0], gates * self._hidden + index[2])))
