"""If, Loop and Scan."""

import contextlib
from collections.abc import Sequence

import numpy as np

from rocm_ep._base.errors import ModelError
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, from_array, from_elements, reshaped, transposed
from rocm_ep._compiler.primitives.dtypes import BOOL, INT64
from rocm_ep._compiler.primitives.regions import State, Turn, branch, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.checks import UndecidedError
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Graph


def picked(x: Tensor, axis: int, position: Dim) -> Tensor:
    """The slice at `position`, without that axis."""
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    return compute(shape, x.dtype, lambda index: read(x, (*index[:axis], position, *index[axis:])))


def _truth(ctx: Context, condition: Tensor) -> Dim:
    return ctx.value(condition, "the condition")


@operator("If", types={BOOL})
def conditional(ctx: Context, condition: Tensor, *, then_branch: Graph, else_branch: Graph) -> Sequence[Tensor]:
    test = _truth(ctx, condition)
    if ctx.checks.holds(test) or ctx.checks.holds(1 - test):
        return ctx.inline(then_branch if ctx.checks.holds(test) else else_branch)
    # Where the branches differ in rank, or one cannot be valid, what follows must be compiled for each.
    with contextlib.suppress(UndecidedError, ModelError):
        return branch(ctx, test, [lambda inner: inner.inline(then_branch), lambda inner: inner.inline(else_branch)])
    return ctx.inline(then_branch if ctx.checks.decide(test) else else_branch)


@operator("Loop")
def loop(
    ctx: Context, limit: Tensor | None = None, condition: Tensor | None = None, *initial: Tensor, body: Graph
) -> Sequence[Tensor]:
    ctx.require(len(body.outputs) > len(initial), "the body has too few outputs")

    def take_turn(inner: Context, turn: Dim, state: State) -> Turn:
        given = (from_elements([scalar.integer(turn)], (), INT64), from_array(np.array(True)))
        # Some exporters make these two vectors.
        ranks = (len(body.types[name].shape or ()) if name in body.types else 0 for name in body.inputs)
        shaped = [reshaped(x, (1,) * rank) for x, rank in zip(given, ranks, strict=False)]
        again, *results = inner.inline(body, [*shaped, *state.tensors])
        proceeds = 1 if condition is None and limit is not None else _truth(inner, again)
        return Turn(State(results[: len(initial)], (), proceeds), results[len(initial) :])

    most = None if limit is None else ctx.value(limit, "the trip count")
    last = repeat(ctx, most, State(initial, (), 1 if condition is None else _truth(ctx, condition)), take_turn)
    return [*last.state.tensors, *last.yielded]


@operator("Scan", since=8, declines=lambda node: "input sequence_lens is not supported" if node.inputs[0] else None)
def batched_scan(
    ctx: Context,
    lengths: Tensor | None = None,
    *inputs: Tensor,
    body: Graph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> Sequence[Tensor]:
    for x in inputs:
        ctx.require(x.rank > 0, "an input is a scalar")
        ctx.require_equal(x.shape[0], inputs[0].shape[0], "batch sizes {} and {} differ")

    def scan_one(inner: Context, item: Dim, state: State) -> Turn:
        items = (picked(x, 0, item) for x in inputs)
        return Turn(
            state, scan(inner, *items, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        )

    return repeat(ctx, inputs[0].shape[0], State(()), scan_one).yielded


@operator("Scan", since=9)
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

    def take_turn(inner: Context, turn: Dim, state: State) -> Turn:
        items = [picked(x, axis, length - 1 - turn if backwards else turn) for x, axis, backwards in sources]
        results = inner.inline(body, [*state.tensors, *items])
        return Turn(State(results[: len(initial)]), results[len(initial) :])

    last = repeat(ctx, length, State(initial), take_turn)
    stacks = _along(ctx, last.yielded, scan_output_axes, scan_output_directions)
    return [*last.state.tensors, *(_arranged(*stack) for stack in stacks)]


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
