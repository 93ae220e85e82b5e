"""RNN, GRU and LSTM. One GEMM handles the inputs of all the steps, and the rest is a Recurrence."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rocm_ep._compiler.operators.activations import ACTIVATIONS
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, retyped, transposed
from rocm_ep._compiler.primitives.contract import contract
from rocm_ep._compiler.primitives.dtypes import FLOATS, compute_type
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.primitives.whole import Activation, Cell, Direction, Recurrence, RecurrentGemm
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Shape, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable
from rocm_ep._graph.model import Node

_BY_LOWER_NAME = {name.lower(): function for name, function in ACTIVATIONS.items()}
_DEFAULT_ACTIVATIONS = {Cell.RNN: ("Tanh",), Cell.GRU: ("Sigmoid", "Tanh"), Cell.LSTM: ("Sigmoid", "Tanh", "Tanh")}
_known_direction = only("direction", *(direction.value for direction in Direction))


def declines_recurrent(node: Node) -> str | None:
    unknown = [name for name in node.attributes.get("activations", ()) if name.lower() not in _BY_LOWER_NAME]
    return f"activation {unknown[0]!r} is not supported" if unknown else _known_direction(node)


@dataclass(frozen=True)
class Layer:
    """What the operators share. A state has the axes direction, batch and hidden unit."""

    ctx: Context
    cell: Cell
    x: Tensor  # step, batch, feature
    hidden: Dim
    bias: Tensor | None
    lengths: Tensor | None
    direction: Direction
    is_batch_first: bool
    activations: tuple[Activation, ...]

    @property
    def shape(self) -> Shape:
        return 2 if self.direction is Direction.BIDIRECTIONAL else 1, self.x.shape[1], self.hidden

    @property
    def gate_units(self) -> Dim:
        return self.cell.value * self.hidden

    def run(
        self,
        projected: Tensor,
        times_r: RecurrentGemm,
        r: Sequence[Tensor],
        initial: Sequence[Tensor | None],
        peepholes: Tensor | None = None,
    ) -> Sequence[Tensor | None]:
        """`projected` has the axes direction, step, batch and gate. Gives the operator's outputs."""
        ctx, dtype, attributes = self.ctx, self.x.dtype, self.ctx.node.attributes
        clip = attributes.get("clip", -1)  # as in ONNX Runtime, a negative one is none
        ctx.require_shape(peepholes, (self.shape[0], 3 * self.hidden), "P")
        hidden, *memory = map(self._state, initial)
        recurrence = Recurrence(
            (projected, self.bias, self.lengths, peepholes, hidden, memory[0] if memory else None, *r),
            self.cell,
            self.direction,
            self.activations,
            times_r,
            clip=None if clip < 0 else clip,
            linear_before_reset=bool(attributes.get("linear_before_reset")),
            input_forget=bool(attributes.get("input_forget")),
            keeps_sequence=ctx.wants(0),
            bad_length=ctx.describe("a sequence length is out of range"),
        )
        shapes = [self.shape] * len(initial) + [(self.x.shape[0], *self.shape)] * ctx.wants(0)
        outputs = recurrence.produce((shape, dtype) for shape in shapes)
        y, finals = outputs[-1] if ctx.wants(0) else None, outputs[: len(initial)]
        if self.is_batch_first:
            return [y and transposed(y, (2, 0, 1, 3)), *(transposed(x, (1, 0, 2)) for x in finals)]
        return [y, *finals]

    def _state(self, given: Tensor | None) -> Tensor:
        if given is None:
            return compute(self.shape, self.x.dtype, lambda index: scalar.constant(0, self.x.dtype))
        directions, batch, hidden = self.shape
        wanted = (batch, directions, hidden) if self.is_batch_first else self.shape
        self.ctx.require_shape(given, wanted, "an initial state")
        ordered = transposed(given, (1, 0, 2)) if self.is_batch_first else given
        has_steps = scalar.condition(dims.less(0, self.x.shape[0]))  # the final state of an empty sequence is 0
        return compute(self.shape, given.dtype, lambda index: read(ordered, index, has_steps))


def new_layer(ctx: Context, cell: Cell, x: Tensor, hidden: Dim, bias: Tensor | None, lengths: Tensor | None) -> Layer:
    """Reads the attributes that the operators share from the node."""
    attributes = ctx.node.attributes
    ctx.require_equal(x.rank, 3, "the input has rank {} instead of {}")
    is_batch_first, direction = bool(attributes.get("layout")), Direction(attributes.get("direction", "forward"))
    x, directions = transposed(x, (1, 0, 2)) if is_batch_first else x, 2 if direction is Direction.BIDIRECTIONAL else 1
    hidden = ctx.require_equal(attributes.get("hidden_size", hidden), hidden, "hidden_size is {}, and R has {}")
    ctx.require_shape(bias, (directions, 2 * cell.value * hidden), "B")
    ctx.require_shape(lengths, x.shape[1:2], "sequence_lens")
    wanted = _DEFAULT_ACTIVATIONS[cell] * directions
    names = attributes.get("activations") or wanted
    ctx.require(len(names) >= len(wanted), "it has {} activations instead of {}", len(names), len(wanted))
    values = {key: iter(attributes.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    activations = tuple(_activation(name, values) for name in names[: len(wanted)])
    return Layer(ctx, cell, x, hidden, bias, lengths, direction, is_batch_first, activations)


def _activation(name: str, values: dict[str, Iterator[float]]) -> Activation:
    """Each function that has an alpha or a beta takes the next one."""
    function = _BY_LOWER_NAME[name.lower()]
    parameters = inspect.signature(function).parameters
    given = {key: next(rest, parameters[key].default) for key, rest in values.items() if key in parameters}
    return lambda value: function(value, **given)


def _linear(rows: Tensor, tensors: Sequence[Tensor], first: Dim, count: Dim) -> Tensor:
    """[direction or 1, ..., K] times `count` of each direction's weights [direction, N, K], from the `first` on."""
    (weights,) = tensors
    loop, depth = new_variables((weights.shape[0], *rows.shape[1:-1], count)), Variable(weights.shape[2])
    direction, *within, column = index_of(loop)
    left, right = read(rows, (direction, *within, depth.dim)), read(weights, (direction, first + column, depth.dim))
    return retyped(contract(loop, (depth,), left, right, weights.dtype), compute_type(weights.dtype))


def _prepared(
    ctx: Context, cell: Cell, x: Tensor, w: Tensor, r: Tensor, bias: Tensor | None, lengths: Tensor | None
) -> tuple[Layer, Tensor]:
    """Also gives every step's input times W."""
    ctx.require_equal(r.rank, 3, "R has rank {} instead of {}")
    layer = new_layer(ctx, cell, x, r.shape[2], bias, lengths)
    for name, weights, depth in (("W", w, x.shape[2]), ("R", r, layer.hidden)):
        ctx.require_shape(weights, (layer.shape[0], layer.gate_units, depth), name)
    steps = compute((1, *layer.x.shape), x.dtype, lambda index: read(layer.x, index[1:]))
    return layer, _linear(steps, [w], 0, layer.gate_units)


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
) -> Sequence[Tensor | None]:
    layer, projected = _prepared(ctx, Cell.RNN, x, w, r, bias, lengths)
    return layer.run(projected, _linear, [r], [initial_h])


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
) -> Sequence[Tensor | None]:
    layer, projected = _prepared(ctx, Cell.GRU, x, w, r, bias, lengths)
    return layer.run(projected, _linear, [r], [initial_h])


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
) -> Sequence[Tensor | None]:
    layer, projected = _prepared(ctx, Cell.LSTM, x, w, r, bias, lengths)
    return layer.run(projected, _linear, [r], [initial_h, initial_c], peepholes)
