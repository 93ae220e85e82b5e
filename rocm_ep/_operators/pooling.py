"""Pooling."""

from collections.abc import Sequence

from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import operator
from rocm_ep._operators.reductions import mean_over, retyped
from rocm_ep._operators.windows import Window, known_auto_pad, positions, slide
from rocm_ep._primitives import scalar
from rocm_ep._primitives.build import compute
from rocm_ep._primitives.dtypes import FLOATS, NUMBERS
from rocm_ep._primitives.expression import Expression
from rocm_ep._primitives.reduce import identity, reduce
from rocm_ep._primitives.rewrite import read
from rocm_ep._primitives.tensor import Reducer, Tensor
from rocm_ep._symbolic import operations as dims
from rocm_ep._symbolic.indexing import Index
from rocm_ep._symbolic.polynomial import Dim, product


def _pooled(reducer: Reducer, x: Tensor, windows: Sequence[Window]) -> Tensor:
    def term(index: Index, taps: Index) -> Expression:
        place, inside = positions(windows, index[2:], taps)
        return scalar.where(inside, read(x, (*index[:2], *place), inside), identity(reducer, x.dtype))

    return reduce(reducer, (*x.shape[:2], *(w.outputs for w in windows)), [w.taps for w in windows], term)


@operator(
    "MaxPool",
    types=NUMBERS,
    declines=lambda node: known_auto_pad(node) or ("output 1 is not supported" if any(node.outputs[1:]) else None),
)
def max_pool(
    ctx: Context,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    storage_order: int = 0,
    strides: Sequence[int] | None = None,
) -> Tensor:
    windows = slide(
        ctx,
        x.shape[2:],
        kernel_shape,
        auto_pad=auto_pad,
        strides=strides,
        dilations=dilations,
        pads=pads,
        ceil_mode=ceil_mode,
    )
    return retyped(_pooled(Reducer.MAXIMUM, x, windows), x.dtype)


@operator("AveragePool", types=FLOATS, declines=known_auto_pad)
def average_pool(
    ctx: Context,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    windows = slide(
        ctx,
        x.shape[2:],
        kernel_shape,
        auto_pad=auto_pad,
        strides=strides,
        dilations=dilations,
        pads=pads,
        ceil_mode=ceil_mode,
    )
    sums = _pooled(Reducer.SUM, x, windows)

    def element(index: Index) -> Expression:
        taps = product(_counted_taps(w, at, bool(count_include_pad)) for w, at in zip(windows, index[2:], strict=True))
        return scalar.divide(read(sums, index), scalar.cast(scalar.integer(dims.maximum(taps, 1)), sums.dtype))

    return compute(sums.shape, x.dtype, element)


def _counted_taps(window: Window, output: Dim, include_padding: bool) -> Dim:
    """With ceil_mode a window can overhang even the padding, and that part never counts."""
    start = window.position(output, 0)
    low, end = (-window.before, window.size + window.after) if include_padding else (0, window.size)
    first = dims.ceil_div(dims.maximum(low - start, 0), window.dilation)
    return dims.maximum(dims.minimum(dims.ceil_div(end - start, window.dilation), window.taps) - first, 0)


@operator("GlobalAveragePool", types=FLOATS)
def global_average_pool(ctx: Context, x: Tensor) -> Tensor:
    return mean_over(ctx, x, range(2, x.rank), keepdims=True)
