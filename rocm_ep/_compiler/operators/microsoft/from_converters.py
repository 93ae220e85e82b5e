"""Operators that the converters from PyTorch, TensorFlow and scikit-learn write where ONNX has none."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.reductions import square
from rocm_ep._compiler.operators.unary import absolute
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOAT64, FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import identity, reduce
from rocm_ep._compiler.primitives.regions import State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim


@operator("CDist", domain=MICROSOFT, types=FLOATS, declines=only("metric", "sqeuclidean", "euclidean"))
def distances(ctx: Context, a: Tensor, b: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    """Differences are squared one by one: by way of a GEMM, the distance between near points would be noise."""
    ctx.require_shape(a, (None, None), "A")
    ctx.require_shape(b, (None, a.shape[1]), "B")
    sums = reduce(
        Reducer.SUM,
        (a.shape[0], b.shape[0]),
        a.shape[1:],
        lambda i, at: square(scalar.subtract(read(a, (i[0], *at)), read(b, (i[1], *at)))),
    )
    return ctx.elementwise(
        lambda total: scalar.call(functions.SQRT, total) if metric == "euclidean" else total, sums, dtype=a.dtype
    )


@operator("UnfoldTensor", domain=MICROSOFT)
def unfold(ctx: Context, x: Tensor, *, size: int, dim: int = -1, step: int = 1) -> Tensor:
    """Sliding windows along an axis. A new last axis runs along each."""
    axis = ctx.axis(dim, x.rank)
    ctx.require(size > 0 and step > 0, "size is {}, and step {}", size, step)
    ctx.require(dims.at_least(x.shape[axis], size), "a window of {} does not fit in a size of {}", size, x.shape[axis])
    windows = dims.floor_div(dims.maximum(x.shape[axis] - size, 0), step) + 1
    shape = (*replaced(x.shape, axis, windows), size)
    return compute(shape, x.dtype, lambda i: read(x, replaced(i[:-1], axis, i[axis] * step + i[-1])))


@operator("Inverse", domain=MICROSOFT, types=FLOATS)
def inverse(ctx: Context, x: Tensor) -> Tensor:
    """By Gauss-Jordan elimination with partial pivoting, in float64."""
    ctx.require(x.rank >= 2, "the input has rank {}, and needs two axes or more", x.rank)
    size, batch = ctx.require_equal(x.shape[-2], x.shape[-1], "a matrix of {} by {} is not square"), x.shape[:-2]

    def beside_identity(index: Index) -> Expression:
        row, column = index[-2:]
        is_left = scalar.condition(dims.less(column, size))
        unit = scalar.cast(scalar.condition(dims.equal(column, size + row)), FLOAT64)
        return scalar.where(is_left, scalar.cast(read(x, index, is_left), FLOAT64), unit)

    def clear_column(inner: Context, turn: Dim, state: State) -> Turn:
        (matrix,) = state.tensors

        def merit(item: Index, row: Index) -> Expression:
            is_free = scalar.condition(dims.at_least(row[0], turn))
            return scalar.where(
                is_free, absolute(read(matrix, (*item, *row, turn))), identity(Reducer.MAXIMUM, FLOAT64)
            )

        pivots = reduce(Reducer.FIRST_LARGEST, batch, [size], merit)

        def element(index: Index) -> Expression:
            item, row, column = index[:-2], scalar.integer(index[-2]), index[-1]
            pivot = read(pivots, item)
            swapped = scalar.where(scalar.equal(row, pivot), scalar.integer(turn), row)
            (divisor, dividend), (lead, value) = (
                [read(matrix, (*item, scalar.lookup(source, size), at)) for at in (turn, column)]
                for source in (pivot, swapped)
            )
            scaled = scalar.divide(dividend, divisor)
            is_pivot_row = scalar.condition(dims.equal(index[-2], turn))
            return scalar.where(is_pivot_row, scaled, scalar.subtract(value, scalar.multiply(lead, scaled)))

        return Turn(State([compute(matrix.shape, FLOAT64, element)]))

    first = State([compute((*batch, size, 2 * size), FLOAT64, beside_identity)])
    (solved,) = repeat(ctx, size, first, clear_column).state.tensors
    return compute(x.shape, x.dtype, lambda i: scalar.cast(read(solved, (*i[:-1], size + i[-1])), x.dtype))
