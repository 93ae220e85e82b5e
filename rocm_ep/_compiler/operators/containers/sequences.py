"""Making sequences, and reading and changing their elements."""

from rocm_ep._compiler.operators.containers.stacking import (
    at_hand,
    chained,
    element_at,
    last_element,
    part,
    settled,
    stacked,
)
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import from_elements
from rocm_ep._compiler.primitives.containers import Appended, Listed, Maybe, TensorSequence, Value
from rocm_ep._compiler.primitives.dtypes import INT64, STORABLE
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.value_types import DTYPES

_FLOAT = 1  # as ONNX numbers it


@operator("Identity", since=14, types=STORABLE, containers=True)
def identity(ctx: Context, value: Value) -> Value:
    return value


@operator("SequenceEmpty", since=11, containers=True)
def sequence_empty(ctx: Context, *, dtype: int = _FLOAT) -> Listed:
    return Listed(DTYPES[dtype])


@operator("SequenceConstruct", since=11, containers=True)
def sequence_construct(ctx: Context, *items: Tensor) -> Listed:
    return Listed(items[0].dtype, items)


@operator("SequenceLength", since=11, containers=True)
def sequence_length(ctx: Context, sequence: TensorSequence) -> Tensor:
    return from_elements([scalar.integer(sequence.length)], (), INT64)


@operator("SequenceAt", since=11, containers=True)
def sequence_at(ctx: Context, sequence: TensorSequence, position: Tensor) -> Tensor:
    given = ctx.value(position, "the position")
    if isinstance(sequence, Appended) and given == -1 and (latest := last_element(sequence)):
        _place(ctx, given, sequence.length, sequence.length - 1)
        ctx.require(not isinstance(latest, Maybe) or latest.value is not None, "the sequence is empty")
        held = latest.value if isinstance(latest, Maybe) else latest
        assert isinstance(held, Tensor)
        return held
    if isinstance(sequence, Appended) and dims.less(given, 0) == dims.at_least(given, -sequence.added.length) == 1:
        sequence = sequence.added
    elements = at_hand(sequence)
    return element_at(ctx, elements, _place(ctx, given, elements.length, elements.length - 1))


@operator("SequenceInsert", since=11, containers=True)
def sequence_insert(
    ctx: Context, sequence: TensorSequence, x: Tensor, position: Tensor | None = None
) -> TensorSequence:
    ctx.require(x.dtype == sequence.dtype, f"the tensor is {x.dtype}, and the sequence holds {sequence.dtype}")
    length, new = sequence.length, Listed(x.dtype, (x,))
    given = length if position is None else ctx.value(position, "the position")
    if ctx.checks.same(given, length):
        return chained(ctx, sequence, new)
    elements, place = at_hand(sequence), _place(ctx, given, length, length)
    if isinstance(elements, Listed):
        place = settled(ctx, Listed(x.dtype, (*elements.items, x)), place, elements.length)
        if isinstance(place, int):
            return Listed(x.dtype, (*elements.items[:place], x, *elements.items[place:]))
    stack = stacked(ctx, elements)
    return stacked(ctx, part(stack, 0, place), new, part(stack, place, length - place))


@operator("SequenceErase", since=11, containers=True)
def sequence_erase(ctx: Context, sequence: TensorSequence, position: Tensor | None = None) -> TensorSequence:
    elements, length = at_hand(sequence), sequence.length
    place = _place(ctx, -1 if position is None else ctx.value(position, "the position"), length, length - 1)
    if isinstance(elements, Listed):
        place = settled(ctx, elements, place, elements.length - 1)
        if isinstance(place, int):
            return Listed(elements.dtype, elements.items[:place] + elements.items[place + 1 :])
    stack, remaining = stacked(ctx, elements), dims.maximum(length - 1, 0)
    if position is None:
        return part(stack, 0, remaining)
    return stacked(ctx, part(stack, 0, place), part(stack, place + 1, remaining - place))


def _place(ctx: Context, position: Dim, length: Dim, last: Dim) -> Dim:
    """A position that may count from the end, as one from 0 to `last`."""
    valid = dims.all_of([dims.at_least(last, 0), dims.at_least(position, -length), dims.at_least(last, position)])
    ctx.require(valid, "position {} is out of range for a sequence of {} tensors", position, length)
    return dims.clamp(dims.select(dims.less(position, 0), position + length, position), 0, dims.maximum(last, 0))
