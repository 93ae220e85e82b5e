"""Matrix products."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import reshaped, transposed
from rocm_ep._compiler.primitives.contract import contract
from rocm_ep._compiler.primitives.dtypes import FLOAT64, FLOATS, NUMBERS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Loop, Tensor
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Variable


@operator("MatMul", types=NUMBERS)
def matmul(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    loop, depth, left, right = matmul_indices(ctx, a, b)
    return contract(loop, depth, read(a, left), read(b, right), a.dtype)


def matmul_indices(ctx: Context, a: Tensor, b: Tensor) -> tuple[Loop, Loop, Index, Index]:
    """The product's loop, the loop that it sums over, and where it reads each operand."""
    ctx.require(a.rank > 0 and b.rank > 0, "an input is a scalar")
    depth = Variable(ctx.require_equal(a.shape[-1], b.shape[-min(b.rank, 2)], "inner sizes {} and {} differ"))
    batch_shape = ctx.broadcast_shape(a.shape[:-2], b.shape[:-2])
    batch = new_variables(batch_shape)
    rows, columns = new_variables(a.shape[-2:-1]), new_variables(b.shape[-1:] if b.rank > 1 else ())
    left_batch, right_batch = (ctx.broadcast_index(x.shape[:-2], batch_shape, index_of(batch)) for x in (a, b))
    left, right = (*left_batch, *index_of(rows), depth.dim), (*right_batch, depth.dim, *index_of(columns))
    return batch + rows + columns, (depth,), left, right


@operator("Gemm", since=7, types=NUMBERS)
def gemm(
    ctx: Context,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if ctx.node.opset < 29:
        a = vector_as_row(a)
    fits = b.rank == 2 and (a.rank == 2 or ctx.node.opset >= 29)
    ctx.require(fits, "its inputs have ranks {} and {}, where it takes matrices", a.rank, b.rank)
    if transA and a.rank > 1:
        a = transposed(a, (*range(a.rank - 2), a.rank - 1, a.rank - 2))
    product = matmul(ctx, a, transposed(b, (1, 0)) if transB else b)
    if c is None or beta == 0:
        return product if alpha == 1 else ctx.elementwise(lambda value: _weighted_sum((value, alpha)), product)
    ctx.require_broadcast(c.shape, product.shape)
    return ctx.elementwise(lambda value, addend: _weighted_sum((value, alpha), (addend, beta)), product, c)


def vector_as_row(a: Tensor) -> Tensor:
    """ONNX Runtime's Gemm operators take a vector for their first matrix."""
    return reshaped(a, (1, a.size)) if a.rank == 1 else a


def _weighted_sum(*terms: tuple[Expression, float]) -> Expression:
    dtype = terms[0][0].dtype
    exact = dtype in FLOATS or all(weight.is_integer() for _, weight in terms)
    first, *rest = (scalar.multiply(value if exact else scalar.cast(value, FLOAT64), weight) for value, weight in terms)
    return scalar.cast(scalar.add(first, *rest) if rest else first, dtype)
