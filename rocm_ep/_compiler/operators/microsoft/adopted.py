"""Operators that ONNX has since taken over, and that older models still have under this domain."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.gather import gather_nd
from rocm_ep._compiler.operators.masks import trilu
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.quantization import dequantize_linear, quantize_linear
from rocm_ep._compiler.operators.reshape import unsqueeze
from rocm_ep._compiler.operators.shapes import arange
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOATS, NUMBERS, STORABLE
from rocm_ep._compiler.primitives.tensor import Tensor

operator("Trilu", domain=MICROSOFT)(trilu)
operator("GatherND", domain=MICROSOFT)(gather_nd)
operator("ExpandDims", domain=MICROSOFT)(unsqueeze)


@operator("Range", domain=MICROSOFT, types=NUMBERS)
def range_with_default_step(ctx: Context, start: Tensor, limit: Tensor, delta: Tensor | None = None) -> Tensor:
    return arange(ctx, start, limit, delta or compute((), start.dtype, lambda index: scalar.constant(1, start.dtype)))


@operator("QuantizeLinear", domain=MICROSOFT, types=FLOATS, other_types=STORABLE)
def quantize(ctx: Context, x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1) -> Tensor:
    return quantize_linear(ctx, x, scale, zero_point, axis=axis)


@operator("DequantizeLinear", domain=MICROSOFT, types=STORABLE)
def dequantize(ctx: Context, x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1) -> Tensor:
    return dequantize_linear(ctx, x, scale, zero_point, axis=axis)
