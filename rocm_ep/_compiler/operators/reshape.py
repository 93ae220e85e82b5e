"""Operators that keep every element and change only how it is indexed."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.repeated_axes import named_flags, without_named
from rocm_ep._compiler.primitives.build import reshaped, transposed
from rocm_ep._compiler.primitives.dtypes import STORABLE
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, product, total


@operator("Identity", types=STORABLE)
def identity(ctx: Context, x: Tensor) -> Tensor:
    return x


@operator("Transpose", types=STORABLE)
def transpose(ctx: Context, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    permutation = range(x.rank)[::-1] if perm is None else ctx.axes(perm, x.rank)
    ctx.require_equal(len(permutation), x.rank, "perm has {} axes, for rank {}")
    return transposed(x, permutation)


@operator("Flatten", types=STORABLE)
def flatten(ctx: Context, x: Tensor, *, axis: int = 1) -> Tensor:
    ctx.require(-x.rank <= axis <= x.rank, "axis {} is out of range for rank {}", axis, x.rank)
    return reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@operator("Reshape", since=5, types=STORABLE)
def reshape(ctx: Context, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    wanted = list(ctx.values(shape))
    for axis, size in enumerate(wanted):
        ctx.require(dims.at_least(size, -1), "size {} is negative", size)
        if not allowzero:
            wanted[axis] = _copied_if_zero(ctx, size, x.shape[axis] if axis < x.rank else None)
    inferred = [dims.equal(size, -1) for size in wanted]
    ctx.require(dims.less(total(inferred), 2), "more than one size is -1")
    given = [
        dims.select(is_inferred, 1, dims.maximum(size, 0)) for is_inferred, size in zip(inferred, wanted, strict=True)
    ]
    if 1 in inferred:
        _guess_leading_sizes(ctx, x.shape, given, inferred.index(1))
    elements, given_elements = (product(map(ctx.checks.simplest, sizes)) for sizes in (x.shape, given))
    # Without the limit, the bounds of a size would gain digits exponentially from one reshape to the next.
    rest = dims.exact_quotient(elements, given_elements) or dims.minimum(
        dims.floor_div(elements, given_elements), LARGEST_SIZE
    )
    if allowzero and 0 in given:  # any size would do for a -1, and ONNX Runtime divides the sizes that are not 0
        rest = dims.floor_div(*(product(dims.maximum(size, 1) for size in sizes) for sizes in (x.shape, given)))
    result = [dims.select(is_inferred, rest, size) for is_inferred, size in zip(inferred, given, strict=True)]
    ctx.require_equal(elements, product(map(ctx.checks.simplest, result)), "{} elements cannot fill a shape of {}")
    return reshaped(x, result)


def _guess_leading_sizes(ctx: Context, shape: Sequence[Dim], given: Sequence[Dim], inferred_axis: int) -> None:
    """Exporters take a batch or a length from any input that has it, which would leave a -1 for heads unknown."""
    pairs = [
        pair
        for pair in zip(shape, given[:inferred_axis], strict=False)
        if not any(isinstance(size, int) for size in pair)
    ]
    free_counts = {sum(not isinstance(size, int) for size in sizes) for sizes in (shape, given)}
    whole = (product(map(ctx.checks.simplest, sizes)) for sizes in (shape, given))
    if free_counts == {len(pairs)} and dims.exact_quotient(*whole) is None:
        for size, wanted in pairs:
            ctx.checks.assume_equal(size, wanted)


def _copied_if_zero(ctx: Context, size: Dim, original: Dim | None) -> Dim:
    is_zero = dims.equal(size, 0)
    if original is None:
        ctx.require(1 - is_zero, "a size of 0 has no axis to copy")
        return size
    if ctx.checks.same(size, original):
        return original
    return size if ctx.checks.assume(1 - is_zero) else dims.select(is_zero, original, size)


@operator("Unsqueeze", types=STORABLE)
def unsqueeze_by_attribute(ctx: Context, x: Tensor, *, axes: Sequence[int]) -> Tensor:
    return _unsqueezed(ctx, x, axes)


@operator("Unsqueeze", since=13, types=STORABLE)
def unsqueeze(ctx: Context, x: Tensor, axes: Tensor) -> Tensor:
    return _unsqueezed(ctx, x, ctx.values(axes))


def _unsqueezed(ctx: Context, x: Tensor, axes: Sequence[Dim]) -> Tensor:
    added = ctx.axis_flags(axes, x.rank + len(axes))
    shape = [dims.select(flag, 1, dims.pick(axis - total(added[:axis]), x.shape)) for axis, flag in enumerate(added)]
    return reshaped(x, shape)


@operator("Squeeze", types=STORABLE)
def squeeze_by_attribute(ctx: Context, x: Tensor, *, axes: Sequence[int] = ()) -> Tensor:
    return _squeezed(ctx, x, axes)


@operator("Squeeze", since=13, types=STORABLE)
def squeeze(ctx: Context, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return _squeezed(ctx, x, () if axes is None else ctx.values(axes))


def _squeezed(ctx: Context, x: Tensor, axes: Sequence[Dim]) -> Tensor:
    if not axes:
        is_one = [ctx.checks.decide(dims.equal(_settled(ctx, size), 1)) for size in x.shape]
        return reshaped(x, [size for size, dropped in zip(x.shape, is_one, strict=True) if not dropped])
    for flag, size in zip(named_flags(ctx, axes, x.rank), x.shape, strict=True):
        ctx.require(dims.select(flag, dims.equal(size, 1), 1), "an axis of size {} cannot be squeezed", size)
    return reshaped(x, without_named(ctx, x.shape, axes))


def _settled(ctx: Context, size: Dim) -> Dim:
    """Each size that stays open doubles the variants, so even the general one takes the model's word."""
    declared = ctx.run_time.declared(size)
    return ctx.checks.simplest(size) if declared is None else ctx.static(size, "a size")
