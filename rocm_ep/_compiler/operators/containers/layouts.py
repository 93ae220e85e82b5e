"""How a value passes out of a branch, or from turn to turn of a loop, where only tensors can.

Both branches, or all turns, must use one layout. So a layout is widened until it suits every value that it meets.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from rocm_ep._base.errors import DeclinedError, Error
from rocm_ep._compiler.operators.containers.stacking import ElementsNeededError, filled, sizes_along, stacked, uniform
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.primitives.containers import Appended, Listed, Maybe, Stacked, Value
from rocm_ep._compiler.primitives.dtypes import BOOL, DType
from rocm_ep._compiler.primitives.regions import is_older
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, Symbol


class WidenedError(Error):
    """A value needs a wider layout than its region was lowered for, so the lowering starts again."""


class RanksDifferError(DeclinedError):
    """No layout suits both values."""


@dataclass(frozen=True)
class TensorLayout:
    dtype: DType
    rank: int
    # The sizes of the first such tensor, where they are known outside the region. A stand-in for an absent value
    # takes them, so that sizes which never change stay constant.
    sizes: tuple[Dim | None, ...] = field(compare=False)

    @property
    def blank_shape(self) -> tuple[Dim, ...]:
        return tuple(size or 0 for size in self.sizes)


@dataclass(frozen=True)
class ListLayout:
    dtype: DType
    items: tuple[TensorLayout, ...]


@dataclass(frozen=True)
class StackLayout:
    element: TensorLayout
    ragged: tuple[bool, ...]  # for each of an element's axes


@dataclass(frozen=True)
class AppendedLayout:
    slot: object
    added: "Layout"
    outer: Appended = field(compare=False)  # for all but what was added, which no region within the loop changes


@dataclass(frozen=True)
class MaybeLayout:
    value: "Layout | None"


Layout = TensorLayout | ListLayout | StackLayout | AppendedLayout | MaybeLayout


def layout_of(ctx: Context, value: Value, mark: Symbol) -> Layout:
    """`mark` is older than the region's own symbols."""

    def of_shape(dtype: DType, shape: Sequence[Dim]) -> TensorLayout:
        sizes = map(ctx.checks.simplest, shape)
        return TensorLayout(dtype, len(shape), tuple(size if is_older(size, mark) else None for size in sizes))

    match value:
        case Tensor():
            return of_shape(value.dtype, value.shape)
        case Listed():
            return ListLayout(value.dtype, tuple(of_shape(x.dtype, x.shape) for x in value.items))
        case Stacked():
            return StackLayout(of_shape(value.dtype, value.padded_shape), tuple(map(bool, value.sizes)))
        case Appended():
            return AppendedLayout(value.slot, layout_of(ctx, value.added, mark), value)
        case Maybe():
            return MaybeLayout(layout_of(ctx, value.value, mark) if value.value else None)


def widened(ctx: Context, old: Layout, new: Layout) -> Layout:
    """A layout that suits the values of both. It equals `old` if that does."""
    if isinstance(old, MaybeLayout) or isinstance(new, MaybeLayout):
        a, b = (layout.value if isinstance(layout, MaybeLayout) else layout for layout in (old, new))
        return MaybeLayout(widened(ctx, a, b) if a and b else a or b)
    if isinstance(old, AppendedLayout):
        if isinstance(new, AppendedLayout) and old.slot is new.slot:
            return replace(old, added=widened(ctx, old.added, new.added))
        raise ElementsNeededError(old.slot)
    if isinstance(new, AppendedLayout):
        raise ElementsNeededError(new.slot)
    if isinstance(old, TensorLayout) or isinstance(new, TensorLayout):
        return _same_kind(ctx, old, new)
    if isinstance(old, ListLayout) and isinstance(new, ListLayout) and len(old.items) == len(new.items):
        return replace(old, items=tuple(_same_kind(ctx, *pair) for pair in zip(old.items, new.items, strict=True)))
    stacks = [_as_stack(ctx, layout) for layout in (old, new) if isinstance(layout, StackLayout) or layout.items]
    element = _same_kind(ctx, stacks[0].element, stacks[-1].element)
    return StackLayout(element, tuple(map(any, zip(*(stack.ragged for stack in stacks), strict=True))))


def _same_kind(ctx: Context, old: Layout, new: Layout) -> TensorLayout:
    ctx.require(isinstance(old, TensorLayout) and isinstance(new, TensorLayout), "a value is not always a tensor")
    assert isinstance(old, TensorLayout)
    assert isinstance(new, TensorLayout)
    ctx.require(old.dtype == new.dtype, f"a value is now {old.dtype} and now {new.dtype}")
    if old.rank != new.rank:
        raise RanksDifferError("a carried value changes its rank")
    return old


def _as_stack(ctx: Context, layout: ListLayout | StackLayout) -> StackLayout:
    if isinstance(layout, StackLayout):
        return layout
    element = reduce(lambda a, b: _same_kind(ctx, a, b), layout.items)
    by_axis = zip(*(item.sizes for item in layout.items), strict=True)
    return StackLayout(element, tuple(len(set(sizes)) > 1 or (len(sizes) > 1 and None in sizes) for sizes in by_axis))


def pack(ctx: Context, layout: Layout, value: Value | None) -> list[Tensor]:
    """The layout must suit the value. None gives a stand-in that nothing will read."""
    match layout:
        case TensorLayout():
            return [value if isinstance(value, Tensor) else filled(layout.blank_shape, layout.dtype)]
        case ListLayout() if isinstance(value, Listed):
            return list(value.items)
        case ListLayout():
            return [filled(item.blank_shape, item.dtype) for item in layout.items]
        case StackLayout():
            if isinstance(value, Stacked) or (isinstance(value, Listed) and value.items):
                stack = stacked(ctx, value)
            else:
                stack = uniform(filled((0, *layout.element.blank_shape), layout.element.dtype))
            return [stack.rows, *(sizes_along(stack, axis) for axis, ragged in enumerate(layout.ragged) if ragged)]
        case AppendedLayout():
            return pack(ctx, layout.added, value.added if isinstance(value, Appended) else None)
        case MaybeLayout():
            maybe = value if isinstance(value, Maybe) else Maybe(int(value is not None), value)
            # The flag travels as a size of an empty tensor, which takes no kernel and no wait.
            flag = filled((maybe.present, 0), BOOL)
            return [flag, *(pack(ctx, layout.value, maybe.value) if layout.value else ())]


def unpack(ctx: Context, layout: Layout, tensors: Iterator[Tensor]) -> Value:
    """Takes as many tensors as `pack` gives."""
    match layout:
        case TensorLayout():
            return next(tensors)
        case ListLayout():
            return Listed(layout.dtype, tuple(next(tensors) for _ in layout.items))
        case StackLayout():
            stack = Stacked(next(tensors), tuple(next(tensors) if ragged else None for ragged in layout.ragged))
            for sizes in filter(None, stack.sizes):
                ctx.require_equal(sizes.shape[0], stack.length, "a sequence has {} shapes for {} tensors")
            return stack
        case AppendedLayout():
            added = unpack(ctx, layout.added, tensors)
            assert isinstance(added, Listed | Stacked)
            return replace(layout.outer, added=added)
        case MaybeLayout():
            present = dims.minimum(next(tensors).shape[0], 1)
            value = unpack(ctx, layout.value, tensors) if layout.value else None
            assert not isinstance(value, Maybe)
            return Maybe(present if value else 0, value)
