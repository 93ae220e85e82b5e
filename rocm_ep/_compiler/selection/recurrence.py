"""How to run a recurrence: as one kernel if it is small, and else as a loop of the plan with a turn for each step."""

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
    step, gate, depth, *loop = new_variables((layer.steps, layer.gates, layer.shape[2], *layer.shape))
    at, dtype, first_serial = index_of(loop), layer.initial[0].dtype, next_serial()

    def gate_sum(index: Index) -> Expression:
        total = scalar.result(FLOAT32)
        for other in range(1, layer.gates):
            is_other = scalar.condition(dims.equal(dims.floor_div(index[2], layer.shape[2]), other))
            total = scalar.where(is_other, scalar.result(FLOAT32, other), total)
        return total

    def own_state(which: int) -> Tensor:
        return _view(layer.shape, lambda _: scalar.result(FLOAT32, layer.gates + which))

    def spelled_out(state: Tensor) -> Expression:
        value = read(state, at)
        while (inlined := inline_maps(value, lambda tensor: tensor.serial > first_serial)) is not value:
            value = inlined
        return value

    sums = _view((*layer.shape[:2], layer.gates * layer.shape[2]), gate_sum)
    states = layer.take_step(step.dim, [own_state(which) for which in range(len(layer.initial))], lambda *_: sums)
    hidden, *memory = map(spelled_out, states)
    weight = read(layer.r[0], (at[0], gate.dim * layer.shape[2] + at[2], depth.dim))
    first_hidden, *first_memory = (read(state, at) for state in layer.initial)
    expressions = weight, first_hidden, scalar.cast(hidden, dtype), *first_memory, *memory
    shape = (layer.steps + 1, len(states), *layer.shape)
    rows = Tensor(
        shape, FLOAT32, Steps(step, tuple(loop[:2]), loop[2], gate, depth, *expressions), row_major(len(shape))
    )
    last = [
        _view(layer.shape, lambda i, which=which: read(rows, (layer.steps, which, *i))) for which in range(len(states))
    ]
    return layer.outputs(last, _view((layer.steps, *layer.shape), lambda i: read(rows, (i[0] + 1, 0, *i[1:]))))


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
    def suits_one_kernel(self) -> Dim:
        """That takes plain weights, and one product in a step."""
        recurrence = self._recurrence
        has_two_products = recurrence.cell is Cell.GRU and not recurrence.linear_before_reset
        if has_two_products or len(self.r) > 1 or compute_type(self.r[0].dtype) != FLOAT32 or self.steps == 1:
            return 0
        return suits_one_kernel(self.steps, self.shape[0] * self.shape[1], self._hidden, self.gates)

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
