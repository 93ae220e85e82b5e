"""Products of 8-bit integers, fused with their scaling."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.matmul import vector_as_row
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.activations import biased
from rocm_ep._compiler.operators.quantization import dynamic_quantize_linear
from rocm_ep._compiler.operators.quantized_products import matmul_integer, product_scale, requantized
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import reshaped, transposed
from rocm_ep._compiler.primitives.dtypes import FLOAT32, DType
from rocm_ep._compiler.primitives.integer_contract import BYTES
from rocm_ep._compiler.primitives.tensor import Tensor


def _scaled(ctx: Context, sums: Tensor, step: Tensor, dtype: DType) -> Tensor:
    return ctx.elementwise(lambda n, unit: scalar.multiply(scalar.cast(n, FLOAT32), unit), sums, step, dtype=dtype)


@operator("MatMulIntegerToFloat", domain=MICROSOFT, types=BYTES)
def matmul_integer_to_float(
    ctx: Context,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero_point: Tensor | None = None,
    b_zero_point: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = matmul_integer(ctx, a, b, a_zero_point, b_zero_point)
    if a.rank == 1 and b_scale.rank > 2 and b_scale.shape[-2] == 1:  # the product has no axis of rows
        b_scale = reshaped(b_scale, (*b_scale.shape[:-2], b_scale.shape[-1]))
    # The optimiser fuses any two factors of the product, in either order, and a bias with leading axes of size 1.
    factors = (_broadcasting_to(ctx, scale, sums) for scale in (a_scale, b_scale))
    y = _scaled(ctx, sums, ctx.elementwise(scalar.multiply, *factors, dtype=FLOAT32), a_scale.dtype)
    return biased(ctx, y, bias and reshaped(bias, (bias.size,)))


def _broadcasting_to(ctx: Context, factor: Tensor, product: Tensor) -> Tensor:
    """Without the leading axes that the product lacks."""
    extra = max(factor.rank - product.rank, 0)
    ctx.require_broadcast(factor.shape, (*[1] * extra, *product.shape))
    return reshaped(factor, factor.shape[extra:]) if extra else factor


@operator("DynamicQuantizeMatMul", domain=MICROSOFT, types={FLOAT32})
def dynamic_quantize_matmul(
    ctx: Context, a: Tensor, b: Tensor, b_scale: Tensor, b_zero_point: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, scale, zero_point = dynamic_quantize_linear(ctx, a)
    return matmul_integer_to_float(ctx, codes, b, scale, b_scale, zero_point, b_zero_point, bias)


@operator("QGemm", domain=MICROSOFT, types=BYTES)
def quantized_gemm(
    ctx: Context,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a = vector_as_row(a)
    ctx.require(a.rank == b.rank == 2, "its inputs have ranks {} and {}, where it takes matrices", a.rank, b.rank)
    ctx.require((y_scale is None) == (y_zero_point is None), "y_scale and y_zero_point must come together")
    a, b = transposed(a, (1, 0)) if transA else a, transposed(b, (1, 0)) if transB else b
    sums = matmul_integer(ctx, a, b, a_zero_point, b_zero_point)
    if c is not None:
        ctx.require_broadcast(c.shape, sums.shape)
        sums = ctx.elementwise(scalar.add, sums, c)
    step = ctx.elementwise(lambda unit: scalar.multiply(unit, alpha), product_scale(ctx, a, a_scale, b, b_scale))
    if y_scale is None or y_zero_point is None:
        return _scaled(ctx, sums, step, FLOAT32)
    return requantized(ctx, sums, lambda index: ctx.read_broadcast(step, sums.shape, index), y_scale, y_zero_point)
