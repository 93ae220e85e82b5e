"""Operators that ONNX has since taken over, and that older models still have under this domain."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.masks import trilu
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.quantization import dequantize_linear, quantize_linear
from rocm_ep._compiler.primitives.dtypes import FLOATS, STORABLE
from rocm_ep._compiler.primitives.tensor import Tensor

operator("Trilu", domain=MICROSOFT)(trilu)


@operator("QuantizeLinear", domain=MICROSOFT, types=FLOATS, other_types=STORABLE)
def quantize(ctx: Context, x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1) -> Tensor:
    return quantize_linear(ctx, x, scale, zero_point, axis=axis)


@operator("DequantizeLinear", domain=MICROSOFT, types=STORABLE)
def dequantize(ctx: Context, x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1) -> Tensor:
    return dequantize_linear(ctx, x, scale, zero_point, axis=axis)
