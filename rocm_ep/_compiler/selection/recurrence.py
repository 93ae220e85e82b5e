"""How to run a recurrence: a loop of the plan, with a turn for each step, that takes both directions at once."""

from collections.abc import Sequence

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, retyped
from rocm_ep._compiler.primitives.dtypes import INT64, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.regions import Scope, State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.primitives.whole import Cell, Direction, Recurrence
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim


def select_recurrence(scope: Scope, recurrence: Recurrence) -> Sequence[Tensor]:
    layer = _Layer(recurrence)
    shape, dtype = layer.shape, layer.initial[0].dtype

    def take_turn(inner: Scope, turn: Dim, state: State) -> Turn:
        def unless_ended(new: Tensor, old: Tensor) -> Tensor:
            return compute(
                shape, old.dtype, lambda i: scalar.where(layer.place(i, turn)[1], read(new, i), read(old, i))
            )

        following = list(map(unless_ended, layer.next_states(turn, state.tensors), state.tensors))
        return Turn(State(following), following[:1] * recurrence.keeps_sequence)

    # Only the hidden state goes into a GEMM. LSTM's cell state stays wide.
    first = [layer.initial[0], *(retyped(x, compute_type(dtype)) for x in layer.initial[1:])]
    last = repeat(scope, layer.steps, State(first), take_turn)

    def sequence(turns: Tensor) -> Tensor:
        def element(index: Index) -> Expression:
            turn, exists = layer.place(index[1:], index[0])
            return read(turns, (turn, *index[1:]), exists)

        return compute((layer.steps, *shape), dtype, element)

    def final(state: Tensor) -> Tensor:
        return compute(shape, dtype, lambda index: read(state, index, layer.place(index, 0)[1]))

    sequences = list(map(sequence, last.yielded))
    return [*map(final, last.state.tensors), *sequences]


class _Layer:
    """The arithmetic of one step."""

    def __init__(self, recurrence: Recurrence) -> None:
        projected, self._bias, self._lengths, self._peepholes, hidden, memory, *r = recurrence.inputs
        assert projected is not None
        self._recurrence, self._projected = recurrence, projected
        self._r = [tensor for tensor in r if tensor]
        self.initial = [state for state in (hidden, memory) if state]
        self.shape, self.steps = self.initial[0].shape, projected.shape[1]
        self._hidden = self.shape[2]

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

    def next_states(self, turn: Dim, states: Sequence[Tensor]) -> Sequence[Tensor]:
        match self._recurrence.cell:
            case Cell.RNN:
                return self._rnn(turn, *states)
            case Cell.GRU:
                return self._gru(turn, *states)
            case Cell.LSTM:
                return self._lstm(turn, *states)

    def _rnn(self, turn: Dim, h: Tensor) -> Sequence[Tensor]:
        recurrent = self._times_r(h, 0, 1)
        return [compute(self.shape, h.dtype, lambda i: self._activate(0, i, self._total(turn, recurrent, i, 0)))]

    def _gru(self, turn: Dim, h: Tensor) -> Sequence[Tensor]:
        update, reset, candidate = range(3)
        resets_late = self._recurrence.linear_before_reset
        recurrent = self._times_r(h, 0, 3 if resets_late else 2)

        def opening(index: Index, gate: int) -> Expression:
            return self._activate(0, index, self._total(turn, recurrent, index, gate))

        if not resets_late:
            remembered = compute(self.shape, h.dtype, lambda i: scalar.multiply(opening(i, reset), read(h, i)))
            recalled = self._times_r(remembered, candidate, 1)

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

    def _lstm(self, turn: Dim, h: Tensor, c: Tensor) -> Sequence[Tensor]:
        entry, exit_, forget, candidate = range(4)
        recurrent = self._times_r(h, 0, 4)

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

    def _times_r(self, state: Tensor, first_gate: int, gates: int) -> Tensor:
        return self._recurrence.times_r(state, self._r, first_gate * self._hidden, gates * self._hidden)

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
