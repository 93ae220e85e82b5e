"""GridSample, and AffineGrid, which makes its grids."""

import functools

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.interpolation import (
    Tap,
    cubic_weight,
    fixed,
    interpolated,
    real_type,
    split,
    zero_padded,
)
from rocm_ep._compiler.operators.shapes import shape_from
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOATS, NUMBERS, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, product

_known_mode = only("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")
_known_padding = only("padding_mode", "zeros", "border", "reflection")


@operator("GridSample", domain="com.microsoft", types=FLOATS, declines=lambda n: _known_mode(n) or _known_padding(n))
@operator("GridSample", since=16, types=NUMBERS, declines=lambda node: _known_mode(node) or _known_padding(node))
def grid_sample(
    ctx: Context, x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    ctx.require(x.rank == grid.rank > 2, "the input has rank {}, and the grid {}", x.rank, grid.rank)
    ctx.require_equal(grid.shape[-1], x.rank - 2, "the grid has {} coordinates for {} axes")
    shape = (
        ctx.require_equal(x.shape[0], grid.shape[0], "batch sizes {} and {} differ"),
        x.shape[1],
        *grid.shape[1:-1],
    )
    ctx.require(dims.any_of([dims.less(0, x.size), dims.equal(product(shape), 0)]), "the input is empty")
    real = real_type(x.dtype)

    def tap(position: Expression, size: Dim, weight: Expression | None) -> Tap:
        if padding_mode == "zeros":
            return zero_padded(position, size, None if weight is None else scalar.cast(weight, real))
        if padding_mode == "reflection":
            period = dims.maximum(2 * size - 2 * bool(align_corners), 1)
            folded = scalar.floor_mod(position, scalar.integer(period))
            position = scalar.minimum(folded, scalar.subtract(scalar.integer(period - (not align_corners)), folded))
        return Tap(scalar.clamped_lookup(position, size), None if weight is None else scalar.cast(weight, real))

    def taps(normalized: Expression, size: Dim) -> list[Tap]:
        extent = scalar.number(size - bool(align_corners), normalized.dtype)
        doubled = scalar.multiply(scalar.add(normalized, 1), extent)
        coordinate = scalar.multiply(doubled if align_corners else scalar.subtract(doubled, 1), 0.5)
        if mode == "nearest":
            return [tap(split(scalar.call(functions.ROUND, coordinate))[0], size, None)]
        below, fraction = split(coordinate)
        if mode.endswith("linear"):
            weights = {0: scalar.subtract(1, fraction), 1: fraction}
        else:
            weights = {step: cubic_weight(scalar.subtract(fraction, step)) for step in range(-1, 3)}
        return [tap(scalar.add(below, step), size, weight) for step, weight in weights.items()]

    def element(index: Index) -> Expression:
        # The grid names the last axis first.
        point = [read(grid, (index[0], *index[2:], i)) for i in reversed(range(x.rank - 2))]
        value = interpolated(x, [*fixed(index[:2]), *map(taps, point, x.shape[2:])])
        return scalar.cast(value, compute_type(x.dtype))

    return compute(shape, x.dtype, element)


@operator("AffineGrid", since=20, types=FLOATS)
def affine_grid(ctx: Context, theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    sizes, real = shape_from(ctx, size)[2:], compute_type(theta.dtype)
    rank = len(sizes)
    ctx.require_equal(theta.rank, 3, "theta has rank {} instead of {}")
    for actual, wanted in zip(theta.shape[1:], (rank, rank + 1), strict=True):
        ctx.require_equal(actual, wanted, "theta has size {} instead of {}")

    def normalized(position: Dim, extent: Dim) -> Expression:
        steps = dims.maximum(extent - 1, 1) if align_corners else extent
        doubled = scalar.number(2 * position + (not align_corners), real)
        return scalar.subtract(scalar.divide(doubled, scalar.number(steps, real)), 1)

    def element(index: Index) -> Expression:
        point = [*map(normalized, index[-2:0:-1], sizes[::-1]), scalar.constant(1, real)]
        terms = (scalar.multiply(read(theta, (index[0], index[-1], i)), value) for i, value in enumerate(point))
        return functools.reduce(scalar.add, terms)

    return compute((theta.shape[0], *sizes, rank), theta.dtype, element)
