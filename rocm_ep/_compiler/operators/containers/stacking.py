"""Takes sequences apart and puts them together, in whichever form they are."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from rocm_ep._base.errors import DeclinedError, Error
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.slicing import joined, narrowed
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, is_constant, stored
from rocm_ep._compiler.primitives.containers import Appended, Listed, Maybe, Stacked, TensorSequence, Value
from rocm_ep._compiler.primitives.dtypes import INT64, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim

_MOST_CHOICES_IN_ONE_KERNEL = 16
_MOST_SIZES_IN_THE_PLAN = 64


class ElementsNeededError(Error):
    """A loop does more with a sequence than add to it, so it must carry the elements, or at least the last."""

    def __init__(self, slot: object, *, only_last: bool = False) -> None:
        super().__init__("a loop reads a sequence that it carries")
        self.slot, self.only_last = slot, only_last


def at_hand(sequence: TensorSequence) -> Listed | Stacked:
    if isinstance(sequence, Appended):
        raise ElementsNeededError(sequence.slot)
    return sequence


def last_element(sequence: TensorSequence) -> Value | None:
    """As an optional. None where it would take work to find."""
    if isinstance(sequence, Appended):
        if sequence.added.length != 0:
            return last_element(sequence.added)
        if sequence.latest is None:
            raise ElementsNeededError(sequence.slot, only_last=True)
        return sequence.latest
    if isinstance(sequence, Listed):
        return sequence.items[-1] if sequence.items else Maybe(0, None)
    return None


def filled(shape: Sequence[Dim], dtype: DType, value: Dim = 0) -> Tensor:
    element = scalar.constant(value, dtype) if isinstance(value, int) else scalar.integer(value, dtype)
    return compute(shape, dtype, lambda index: element)


def as_row(x: Tensor) -> Tensor:
    """With a new first axis of size 1."""
    return compute((1, *x.shape), x.dtype, lambda index: read(x, index[1:]))


def padded(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """With zeros at the end of each axis."""
    if tuple(shape) == x.shape:
        return x

    def element(index: Index) -> Expression:
        places = zip(index, x.shape, shape, strict=True)
        return read(x, index, scalar.all_of(scalar.inside(at, old) for at, old, new in places if old != new))

    return compute(shape, x.dtype, element)


def uniform(rows: Tensor) -> Stacked:
    """The slices along the first axis."""
    return Stacked(rows, (None,) * (rows.rank - 1))


def sizes_along(stack: Stacked, axis: int) -> Tensor:
    """The size of each element along one of its axes."""
    return stack.sizes[axis] or filled((stack.length,), INT64, stack.padded_shape[axis])


def part(stack: Stacked, start: Dim, length: Dim) -> Stacked:
    sizes = tuple(vector and narrowed(vector, 0, start, length) for vector in stack.sizes)
    return Stacked(narrowed(stack.rows, 0, start, length), sizes)


def stacked(ctx: Context, *sequences: Listed | Stacked) -> Stacked:
    """The sequences end to end. There must be an element, or a stack, to give the rank."""
    stacks: list[Stacked] = []
    for sequence in sequences:
        stacks += [sequence] if isinstance(sequence, Stacked) else (uniform(as_row(x)) for x in sequence.items)
    stacks = [stack for stack in stacks if stack.length != 0] or stacks[:1]
    if len({stack.rows.rank for stack in stacks}) > 1:
        raise DeclinedError("a sequence whose length is not fixed holds tensors of different ranks")
    if len(stacks) == 1:
        return stacks[0]
    shape: list[Dim] = []
    sizes: list[Tensor | None] = []
    for axis in range(len(stacks[0].sizes)):
        extents = dict.fromkeys(ctx.checks.simplest(stack.padded_shape[axis]) for stack in stacks)
        shape.append(reduce(dims.maximum, extents))
        is_ragged = len(extents) > 1 or any(stack.sizes[axis] for stack in stacks)
        sizes.append(joined(ctx, [sizes_along(stack, axis) for stack in stacks], 0) if is_ragged else None)
    return Stacked(joined(ctx, [padded(stack.rows, (stack.length, *shape)) for stack in stacks], 0), tuple(sizes))


def chained(ctx: Context, first: TensorSequence, second: Listed | Stacked) -> TensorSequence:
    """The two end to end, in the cheapest form."""
    if isinstance(first, Appended):
        return replace(first, added=at_hand(chained(ctx, first.added, second)))
    if isinstance(first, Listed) and isinstance(second, Listed):
        return Listed(first.dtype, first.items + second.items)
    return stacked(ctx, first, second)


def element_at(ctx: Context, sequence: Listed | Stacked, position: Dim) -> Tensor:
    """The caller has required that there is one at `position`."""
    if isinstance(sequence, Listed):
        place = settled(ctx, sequence, position, sequence.length - 1)
        return sequence.items[place] if isinstance(place, int) else _chosen(ctx, sequence.items, place)
    shape = [
        extent if sizes is None else dims.clamp(_size_at(ctx, sizes, position), 0, extent)
        for sizes, extent in zip(sequence.sizes, sequence.padded_shape, strict=True)
    ]
    return compute(shape, sequence.dtype, lambda index: read(sequence.rows, (position, *index)))


def settled(ctx: Context, sequence: Listed, position: Dim, last: int) -> Dim:
    """Among elements of different ranks, a position must be known to the compiler, so each gets a variant."""
    if isinstance(position, int) or len({x.rank for x in sequence.items}) == 1:
        return position
    return next((place for place in range(last) if ctx.checks.decide(dims.equal(position, place))), last)


def _size_at(ctx: Context, sizes: Tensor, position: Dim) -> Dim:
    if is_constant(sizes) and ctx.static(sizes.size, "a length") <= _MOST_SIZES_IN_THE_PLAN:
        return dims.pick(position, ctx.values(sizes))
    return ctx.values(compute((), INT64, lambda index: read(sizes, (position,))))[0]


def _chosen(ctx: Context, items: Sequence[Tensor], position: Dim) -> Tensor:
    """`items[position]`, which reads no other. It is harmless where there is none."""
    if len(items) > (most := _MOST_CHOICES_IN_ONE_KERNEL):
        starts = range(0, len(items), most)
        groups = [stored(_chosen(ctx, items[start : start + most], position - start)) for start in starts]
        return _chosen(ctx, groups, dims.floor_div(position, most))
    choices = zip(*([ctx.checks.simplest(size) for size in x.shape] for x in items), strict=True)
    shape = [sizes[0] if len(set(sizes)) == 1 else dims.pick(position, sizes) for sizes in choices]

    def element(index: Index) -> Expression:
        value = scalar.constant(0, items[0].dtype)
        for place, x in enumerate(items):
            here = scalar.condition(dims.equal(position, place))
            value = scalar.where(here, read(x, index, here), value)
        return value

    return compute(shape, items[0].dtype, element)
