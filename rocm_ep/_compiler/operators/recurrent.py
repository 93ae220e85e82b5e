"""RNN, GRU and LSTM. One product handles the inputs of all the steps, and a loop takes both directions at once."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rocm_ep._compiler.operators.activations import ACTIVATIONS
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.reductions import retyped
from rocm_ep._compiler.operators.regions import State, Turn, repeat
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, transposed
from rocm_ep._compiler.primitives.contract import contract
from rocm_ep._compiler.primitives.dtypes import FLOATS, INT64, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable
from rocm_ep._graph.model import Node

_BY_LOWER_NAME = {name.lower(): function for name, function in ACTIVATIONS.items()}
_DEFAULT_ACTIVATIONS = {1: ("Tanh",), 3: ("Sigmoid", "Tanh"), 4: ("Sigmoid", "Tanh", "Tanh")}  # by number of gates
_known_direction = only("direction", "forward", "reverse", "bidirectional")


def declines_recurrent(node: Node) -> str | None:
    unknown = [name for name in node.attributes.get("activations", ()) if name.lower() not in _BY_LOWER_NAME]
    return f"activation {unknown[0]!r} is not supported" if unknown else _known_direction(node)


def linear(rows: Tensor, weights: Tensor, first: Dim, count: Dim) -> Tensor:
    """[direction or 1, ..., K] times `count` of each direction's weights [direction, N, K], from the `first` on."""
    loop, depth = new_variables((weights.shape[0], *rows.shape[1:-1], count)), Variable(weights.shape[2])
    direction, *within, column = index_of(loop)
    left, right = read(rows, (direction, *within, depth.dim)), read(weights, (direction, first + column, depth.dim))
    return retyped(contract(loop, (depth,), left, right, weights.dtype), compute_type(weights.dtype))


@dataclass(frozen=True)
class Cell:
    """What the three operators share. A state has the axes direction, batch and hidden unit."""

    ctx: Context
    x: Tensor  # step, batch, feature
    gates: int
    hidden: Dim
    bias: Tensor | None
    lengths: Tensor | None
    direction: str
    layout: int
    clip: float | None
    functions: Sequence[Callable[[Expression], Expression]]

    @property
    def shape(self) -> Index:
        return 2 if self.direction == "bidirectional" else 1, self.x.shape[1], self.hidden

    def activate(self, role: int, index: Index, value: Expression, *, clipped: bool = True) -> Expression:
        if clipped and self.clip is not None:
            value = scalar.clamp(value, -self.clip, self.clip)
        results = [function(value) for function in self.functions[role :: len(_DEFAULT_ACTIVATIONS[self.gates])]]
        return scalar.where(scalar.condition(dims.equal(index[0], 0)), results[0], results[-1])

    def biased(self, value: Expression, index: Index, gate: int, half: int) -> Expression:
        """Adds the gate's bias for the input (`half` 0) or for the state (1)."""
        if self.bias is None:
            return value
        return scalar.add(value, read(self.bias, (index[0], (half * self.gates + gate) * self.hidden + index[2])))

    def gate(self, products: Tensor, index: Index, gate: int) -> Expression:
        return read(products, (*index[:2], gate * self.hidden + index[2]))

    def place(self, index: Index, turn: Dim) -> tuple[Dim, Expression]:
        """The step that a turn takes, which is also the turn that takes a step, and whether there is one."""
        steps = self.x.shape[0]
        backwards = 1 if self.direction == "reverse" else index[0]
        if self.lengths is None:
            return dims.select(backwards, steps - 1 - turn, turn), scalar.TRUE
        length = scalar.cast(read(self.lengths, index[1:2]), INT64)
        in_range = scalar.all_of([scalar.at_least(length, 0), scalar.at_least(scalar.integer(steps), length)])
        valid = self.ctx.checked(in_range, "a sequence length is out of range")
        mirrored = scalar.subtract(length, scalar.integer(turn + 1))
        step = scalar.where(scalar.condition(backwards), mirrored, scalar.integer(turn))
        return scalar.clamped_lookup(step, steps), scalar.all_of([valid, scalar.less(scalar.integer(turn), length)])

    def run(
        self,
        projected: Tensor,
        initial: Sequence[Tensor | None],
        step: Callable[[Callable[[Index, int], Expression], Sequence[Tensor]], Sequence[Tensor]],
    ) -> list[Tensor]:
        """`step(input to a gate, states)` gives the next states. The result is all of the first, then each last."""
        dtype = self.x.dtype

        def take_turn(inner: Context, turn: Dim, state: State) -> Turn:
            def from_input(index: Index, gate: int) -> Expression:
                place = (index[0], self.place(index, turn)[0], index[1], gate * self.hidden + index[2])
                return self.biased(read(projected, place), index, gate, 0)

            def unless_ended(new: Tensor, old: Tensor) -> Tensor:
                return compute(
                    self.shape, old.dtype, lambda i: scalar.where(self.place(i, turn)[1], read(new, i), read(old, i))
                )

            following = list(map(unless_ended, step(from_input, state.tensors), state.tensors))
            return Turn(State(following), following[:1] * self.ctx.wants(0))

        # Only the hidden state goes into a matrix product. LSTM's cell state stays wide.
        first = [retyped(self._state(x), dtype if i == 0 else compute_type(dtype)) for i, x in enumerate(initial)]
        last = repeat(self.ctx, self.x.shape[0], State(first), take_turn)

        def sequence(index: Index) -> Expression:
            turn, exists = self.place(index[1:], index[0])
            return read(last.yielded[0], (turn, *index[1:]), exists) if last.yielded else scalar.constant(0, dtype)

        def final(state: Tensor) -> Tensor:
            return compute(self.shape, dtype, lambda index: read(state, index, self.place(index, 0)[1]))

        y, finals = compute((self.x.shape[0], *self.shape), dtype, sequence), map(final, last.state.tensors)
        return (
            [transposed(y, (2, 0, 1, 3)), *(transposed(x, (1, 0, 2)) for x in finals)] if self.layout else [y, *finals]
        )

    def _state(self, given: Tensor | None) -> Tensor:
        if given is None:
            return compute(self.shape, self.x.dtype, lambda index: scalar.constant(0, self.x.dtype))
        directions, batch, hidden = self.shape
        self.ctx.require_shape(given, (batch, directions, hidden) if self.layout else self.shape, "an initial state")
        ordered = transposed(given, (1, 0, 2)) if self.layout else given
        return compute(self.shape, given.dtype, lambda index: read(ordered, index))


def new_cell(ctx: Context, gates: int, x: Tensor, hidden: Dim, bias: Tensor | None, lengths: Tensor | None) -> Cell:
    """Reads the attributes that the operators share from the node."""
    attributes = ctx.node.attributes
    ctx.require_equal(x.rank, 3, "the input has rank {} instead of {}")
    layout, direction = attributes.get("layout", 0), attributes.get("direction", "forward")
    x, directions = transposed(x, (1, 0, 2)) if layout else x, 2 if direction == "bidirectional" else 1
    hidden = ctx.require_equal(attributes.get("hidden_size", hidden), hidden, "hidden_size is {}, and R has {}")
    ctx.require_shape(bias, (directions, 2 * gates * hidden), "B")
    ctx.require_shape(lengths, x.shape[1:2], "sequence_lens")
    wanted = _DEFAULT_ACTIVATIONS[gates] * directions
    names = attributes.get("activations") or wanted
    ctx.require(len(names) >= len(wanted), "it has {} activations instead of {}", len(names), len(wanted))
    values = {key: iter(attributes.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    functions = [_activation(name, values) for name in names[: len(wanted)]]
    return Cell(ctx, x, gates, hidden, bias, lengths, direction, layout, attributes.get("clip"), functions)


def _activation(name: str, values: dict[str, Iterator[float]]) -> Callable[[Expression], Expression]:
    """Each function that has an alpha or a beta takes the next one."""
    function = _BY_LOWER_NAME[name.lower()]
    parameters = inspect.signature(function).parameters
    given = {key: next(rest, parameters[key].default) for key, rest in values.items() if key in parameters}
    return lambda value: function(value, **given)


def _prepared(
    ctx: Context, gates: int, x: Tensor, w: Tensor, r: Tensor, bias: Tensor | None, lengths: Tensor | None
) -> tuple[Cell, Tensor]:
    """Also gives every step's input times W."""
    ctx.require_equal(r.rank, 3, "R has rank {} instead of {}")
    cell = new_cell(ctx, gates, x, r.shape[2], bias, lengths)
    for name, weights, depth in (("W", w, x.shape[2]), ("R", r, cell.hidden)):
        ctx.require_shape(weights, (cell.shape[0], gates * cell.hidden, depth), name)
    steps = compute((1, *cell.x.shape), x.dtype, lambda index: read(cell.x, index[1:]))
    return cell, linear(steps, w, 0, gates * cell.hidden)


@operator("RNN", since=7, types=FLOATS, declines=declines_recurrent)
def rnn(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> Sequence[Tensor]:
    cell, projected = _prepared(ctx, 1, x, w, r, bias, lengths)

    def step(from_input: Callable[[Index, int], Expression], states: Sequence[Tensor]) -> Sequence[Tensor]:
        products = linear(states[0], r, 0, cell.hidden)

        def element(index: Index) -> Expression:
            return cell.activate(
                0, index, cell.biased(scalar.add(from_input(index, 0), read(products, index)), index, 0, 1)
            )

        return [compute(cell.shape, x.dtype, element)]

    return cell.run(projected, [initial_h], step)


@operator("GRU", since=7, types=FLOATS, declines=declines_recurrent)
def gru(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> Sequence[Tensor]:
    cell, projected = _prepared(ctx, 3, x, w, r, bias, lengths)
    update, reset, candidate = range(3)

    def step(from_input: Callable[[Index, int], Expression], states: Sequence[Tensor]) -> Sequence[Tensor]:
        (h,) = states
        products = linear(h, r, 0, (3 if linear_before_reset else 2) * cell.hidden)

        def opening(index: Index, gate: int) -> Expression:
            total = scalar.add(from_input(index, gate), cell.gate(products, index, gate))
            return cell.activate(0, index, cell.biased(total, index, gate, 1))

        if not linear_before_reset:
            remembered = compute(
                cell.shape, x.dtype, lambda index: scalar.multiply(opening(index, reset), read(h, index))
            )
            recalled = linear(remembered, r, candidate * cell.hidden, cell.hidden)

        def element(index: Index) -> Expression:
            if linear_before_reset:
                memory = cell.biased(cell.gate(products, index, candidate), index, candidate, 1)
                memory = scalar.multiply(opening(index, reset), memory)
            else:
                memory = cell.biased(read(recalled, index), index, candidate, 1)
            new, z = cell.activate(1, index, scalar.add(from_input(index, candidate), memory)), opening(index, update)
            return scalar.add(scalar.multiply(scalar.subtract(1, z), new), scalar.multiply(z, read(h, index)))

        return [compute(cell.shape, x.dtype, element)]

    return cell.run(projected, [initial_h], step)


@operator("LSTM", since=7, types=FLOATS, declines=declines_recurrent)
def lstm(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> Sequence[Tensor]:
    cell, projected = _prepared(ctx, 4, x, w, r, bias, lengths)
    return run_lstm(cell, projected, lambda h: linear(h, r, 0, 4 * cell.hidden), (initial_h, initial_c), peepholes)


def run_lstm(
    cell: Cell,
    projected: Tensor,
    times_r: Callable[[Tensor], Tensor],
    initial: Sequence[Tensor | None],
    peepholes: Tensor | None,
) -> Sequence[Tensor]:
    """`projected` has the axes direction, step, batch and gate. `times_r` gives the same but for the step."""
    cell.ctx.require_shape(peepholes, (cell.shape[0], 3 * cell.hidden), "P")
    entry, exit_, forget, candidate = range(4)

    def step(from_input: Callable[[Index, int], Expression], states: Sequence[Tensor]) -> Sequence[Tensor]:
        h, c = states
        products = times_r(h)

        def total(index: Index, gate: int) -> Expression:
            return cell.biased(scalar.add(from_input(index, gate), cell.gate(products, index, gate)), index, gate, 1)

        def opening(index: Index, gate: int, memory: Tensor) -> Expression:
            value = total(index, gate)
            if peepholes is not None:
                weight = read(peepholes, (index[0], gate * cell.hidden + index[2]))
                value = scalar.add(value, scalar.multiply(weight, read(memory, index)))
            return cell.activate(0, index, value)

        def next_memory(index: Index) -> Expression:
            admitted = opening(index, entry, c)
            coupled = cell.ctx.node.attributes.get("input_forget")
            kept = scalar.subtract(1, admitted) if coupled else opening(index, forget, c)
            new = cell.activate(1, index, total(index, candidate))
            return scalar.add(scalar.multiply(kept, read(c, index)), scalar.multiply(admitted, new))

        memory = compute(cell.shape, c.dtype, next_memory)

        def next_hidden(index: Index) -> Expression:
            shown = cell.activate(2, index, read(memory, index), clipped=False)
            return scalar.multiply(opening(index, exit_, memory), shown)

        return compute(cell.shape, h.dtype, next_hidden), memory

    return cell.run(projected, initial, step)
