"""Loop and Scan."""

from collections.abc import Sequence

import numpy as np

from rocm_ep._base.errors import DeclinedError
from rocm_ep._compiler.operators.containers.optionals import optional_get_element
from rocm_ep._compiler.operators.containers.stacking import filled, padded
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.flow.bodies import only_tensors
from rocm_ep._compiler.operators.flow.iteration import Iteration, iterate
from rocm_ep._compiler.operators.slicing import narrowed
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, from_array, from_elements, reshaped, transposed
from rocm_ep._compiler.primitives.containers import Value
from rocm_ep._compiler.primitives.dtypes import INT64, STORABLE
from rocm_ep._compiler.primitives.regions import State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Graph
from rocm_ep._graph.value_types import UNKNOWN


def picked(x: Tensor, axis: int, position: Dim) -> Tensor:
    """The slice at `position`, without that axis."""
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    return compute(shape, x.dtype, lambda index: read(x, (*index[:axis], position, *index[axis:])))


@operator("Loop", types=STORABLE, containers=True)
def loop(
    ctx: Context, limit: Tensor | None = None, condition: Tensor | None = None, *initial: Value, body: Graph
) -> Sequence[Value]:
    ctx.require(len(body.outputs) > len(initial), "the body has too few outputs")
    carried, scanned = body.outputs[1 : 1 + len(initial)], body.outputs[1 + len(initial) :]

    def take_turn(inner: Context, turn: Dim, values: Sequence[Value]) -> Iteration:
        given = (from_elements([scalar.integer(turn)], (), INT64), from_array(np.array(True)))
        # Some exporters make these two vectors. ONNX Runtime gives them no more axes than that.
        ranks = (len(body.types[name].shape or ()) if name in body.types else 0 for name in body.inputs)
        shaped = [reshaped(x, (1,) * min(rank, 1)) for x, rank in zip(given, ranks, strict=False)]
        results = inner.inline(body, [*shaped, *values])
        again, *yielded = only_tensors(inner, [results[0], *results[1 + len(initial) :]])
        # ONNX Runtime heeds the body's condition even if the node has none, and that is how exporters write `break`.
        return Iteration(results[1 : 1 + len(initial)], _first_element(inner, again), yielded)

    most = None if limit is None else ctx.value(limit, "the trip count")
    first = Iteration(initial, 1 if condition is None else ctx.value(condition, "the condition"))
    last, stacks = iterate(ctx, most, first, take_turn)
    # A body may take an optional and give what it holds. So then does the loop.
    is_plain = (body.types.get(name, UNKNOWN).description.startswith(("tensor(", "seq(")) for name in carried)
    last = [optional_get_element(ctx, value) if plain else value for value, plain in zip(last, is_plain, strict=True)]
    return [*last, *(_empty_stacks(body, scanned) if stacks is None else stacks)]


def _first_element(ctx: Context, condition: Tensor) -> Dim:
    """Of a body's condition, ONNX Runtime looks at no more."""
    ctx.require(dims.at_least(condition.size, 1), "the body's condition is empty")
    return ctx.values(compute((), condition.dtype, lambda index: read(condition, [0] * condition.rank)))[0]


def _empty_stacks(body: Graph, names: Sequence[str]) -> list[Tensor]:
    """For a body that does not run and could not be lowered. As in ONNX Runtime, a size that is not known is 0."""
    stacks = []
    for name in names:
        known = body.types.get(name, UNKNOWN)
        if known.dtype is None:
            raise DeclinedError(f"the type of {name!r} is not known")
        stacks.append(filled((0, *(size if isinstance(size, int) else 0 for size in known.shape or ())), known.dtype))
    return stacks


@operator("Scan", since=8)
def batched_scan(
    ctx: Context,
    lengths: Tensor | None = None,
    *inputs: Tensor,
    body: Graph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> Sequence[Tensor]:
    ctx.require(0 < num_scan_inputs <= len(inputs), "num_scan_inputs is {}", num_scan_inputs)
    states = len(inputs) - num_scan_inputs
    for position, x in enumerate(inputs):
        ctx.require(x.rank > (position >= states), "an input has too few axes")
        ctx.require_equal(x.shape[0], inputs[0].shape[0], "batch sizes {} and {} differ")
    batch, longest = inputs[-1].shape[:2]
    for x in inputs[states:]:
        ctx.require_equal(x.shape[1], longest, "the scanned lengths {} and {} differ")
    if lengths is not None:
        ctx.require_equal(lengths.size, batch, "sequence_lens has {} elements, for a batch of {}")
        lengths = reshaped(lengths, (batch,))

    def scan_one(inner: Context, item: Dim, state: State) -> Turn:
        items = [picked(x, 0, item) for x in inputs]
        if lengths is not None:
            length = inner.value(picked(lengths, 0, item), "a length")
            in_range = dims.all_of([dims.at_least(length, 1), dims.at_least(longest, length)])
            inner.require(in_range, "sequence_lens has {}, which is not from 1 to {}", length, longest)
            items[states:] = (narrowed(x, 0, 0, dims.clamp(length, 0, longest)) for x in items[states:])
        results = scan(inner, *items, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        stacks = (x if lengths is None else padded(x, (longest, *x.shape[1:])) for x in results[states:])
        return Turn(state, [*results[:states], *stacks])

    return repeat(ctx, batch, State(()), scan_one).yielded


@operator("Scan", since=9, types=STORABLE)
def scan(
    ctx: Context,
    *inputs: Tensor,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Sequence[Tensor]:
    ctx.require(0 < num_scan_inputs <= len(inputs), "num_scan_inputs is {}", num_scan_inputs)
    initial, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    ctx.require(len(body.outputs) >= len(initial), "the body has too few outputs")
    sources = _along(ctx, scanned, scan_input_axes, scan_input_directions)
    length = scanned[0].shape[sources[0][1]]
    for x, axis, _ in sources:
        length = ctx.require_equal(x.shape[axis], length, "the scanned lengths {} and {} differ")

    def take_turn(inner: Context, turn: Dim, state: Sequence[Value]) -> Iteration:
        items = [picked(x, axis, length - 1 - turn if backwards else turn) for x, axis, backwards in sources]
        results = only_tensors(inner, inner.inline(body, [*state, *items]))
        return Iteration(results[: len(initial)], yielded=results[len(initial) :])

    last, yielded = iterate(ctx, length, Iteration(initial), take_turn)
    if yielded is None:
        yielded = _empty_stacks(body, body.outputs[len(initial) :])
    stacks = _along(ctx, yielded, scan_output_axes, scan_output_directions)
    return [*only_tensors(ctx, last), *(_arranged(*stack) for stack in stacks)]


def _along(
    ctx: Context, tensors: Sequence[Tensor], axes: Sequence[int], directions: Sequence[int]
) -> list[tuple[Tensor, int, int]]:
    axes, directions = axes or [0] * len(tensors), directions or [0] * len(tensors)
    ctx.require(
        len(axes) == len(directions) == len(tensors), "it needs an axis and a direction for each scanned tensor"
    )
    return [
        (x, ctx.axis(axis, x.rank), backwards) for x, axis, backwards in zip(tensors, axes, directions, strict=True)
    ]


def _arranged(stack: Tensor, axis: int, backwards: int) -> Tensor:
    def position(turn: Dim) -> Dim:
        return dims.select(backwards, stack.shape[0] - 1 - turn, turn)

    ordered = compute(stack.shape, stack.dtype, lambda index: read(stack, (position(index[0]), *index[1:])))
    return transposed(ordered, [*range(1, axis + 1), 0, *range(axis + 1, stack.rank)])
