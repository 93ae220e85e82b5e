"""Fourier transforms of real signals, and complex products. The last axis of a complex tensor holds its two parts."""

from rocm_ep._compiler.operators.cast import converted
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.signal import dft_along
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOATS, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._graph.model import Node


def _plain_transform(node: Node) -> str | None:
    return only("onesided", 1)(node) or only("normalized", 0)(node)


def _signal_axes(ctx: Context, rank: int, count: int) -> range:
    ctx.require(1 <= count <= rank, "signal_ndim is {}, for a signal of rank {}", count, rank)
    return range(rank - count, rank)


@operator("Rfft", domain=MICROSOFT, types=FLOATS, declines=_plain_transform)
def rfft(ctx: Context, x: Tensor, *, normalized: int = 0, onesided: int = 1, signal_ndim: int = 1) -> Tensor:
    *others, last = _signal_axes(ctx, x.rank, signal_ndim)
    wide = converted(ctx, x, compute_type(x.dtype))
    y = dft_along(ctx, reshaped(wide, (*x.shape, 1)), None, last, inverse=False, onesided=True)
    for axis in others:
        y = dft_along(ctx, y, None, axis, inverse=False, onesided=False)
    return converted(ctx, y, x.dtype)


@operator("Irfft", domain=MICROSOFT, types=FLOATS, declines=_plain_transform)
def irfft(ctx: Context, x: Tensor, *, signal_ndim: int, normalized: int = 0, onesided: int = 1) -> Tensor:
    """The signal's last axis has an even length."""
    *others, last = _signal_axes(ctx, x.rank - 1, signal_ndim)
    _require_complex(ctx, x)
    y = converted(ctx, x, compute_type(x.dtype))
    for axis in others:
        y = dft_along(ctx, y, None, axis, inverse=True, onesided=False)
    y = dft_along(ctx, y, None, last, inverse=True, onesided=True)
    return converted(ctx, reshaped(y, y.shape[:-1]), x.dtype)


def _require_complex(ctx: Context, x: Tensor) -> None:
    ctx.require_shape(x, (*[None] * (x.rank - 1), 2), "a complex input")


@operator("ComplexMul", domain=MICROSOFT, types=FLOATS)
@operator("ComplexMulConj", domain=MICROSOFT, types=FLOATS)
def complex_multiply(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    """ComplexMulConj takes the conjugate of `b`."""
    for x in (a, b):
        _require_complex(ctx, x)
    shape = (*ctx.broadcast_shape(a.shape[:-1], b.shape[:-1]), 2)

    def element(index: Index) -> Expression:
        *item, part = index
        own, other = (ctx.read_broadcast(a, shape, (*item, side)) for side in (part, 1 - part))
        real, imaginary = (ctx.read_broadcast(b, shape, (*item, side)) for side in (0, 1))
        straight, crossed = scalar.multiply(own, real), scalar.multiply(other, imaginary)
        subtracts = scalar.condition(dims.equal(part, int(ctx.node.op_type == "ComplexMulConj")))
        return scalar.where(subtracts, scalar.subtract(straight, crossed), scalar.add(straight, crossed))

    return compute(shape, a.dtype, element)
