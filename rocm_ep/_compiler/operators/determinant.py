"""Det, by Gaussian elimination with partial pivoting."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.unary import absolute
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOAT64, FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.regions import State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim


@operator("Det", since=11, types=FLOATS)
def determinant(ctx: Context, x: Tensor) -> Tensor:
    ctx.require(x.rank >= 2, "the input has rank {}, and needs two axes or more", x.rank)
    size, batch = ctx.require_equal(x.shape[-2], x.shape[-1], "a matrix of {} by {} is not square"), x.shape[:-2]

    def eliminate(inner: Context, turn: Dim, state: State) -> Turn:
        """Takes out the first column and its pivot's row, whose place the first row takes."""
        matrix, product = state.tensors
        rows = matrix.shape[-2]
        pivots = reduce(
            Reducer.FIRST_LARGEST, batch, [rows], lambda index, row: absolute(read(matrix, (*index, *row, 0)))
        )

        def in_pivot_row(item: Index, column: Dim) -> Expression:
            return read(matrix, (*item, scalar.lookup(read(pivots, item), rows), column))

        def remaining(index: Index) -> Expression:
            item, row, column = index[:-2], index[-2] + 1, index[-1] + 1
            swapped = scalar.where(scalar.equal(read(pivots, item), scalar.integer(row)), 0, scalar.integer(row))
            lead, value = (read(matrix, (*item, scalar.lookup(swapped, rows), at)) for at in (0, column))
            pivot = in_pivot_row(item, 0)
            factor = scalar.where(scalar.equal(pivot, 0), 0, scalar.divide(lead, pivot))
            return scalar.subtract(value, scalar.multiply(factor, in_pivot_row(item, column)))

        def times_pivot(item: Index) -> Expression:
            value = scalar.multiply(read(product, item), in_pivot_row(item, 0))
            return scalar.where(scalar.equal(read(pivots, item), 0), value, scalar.call(functions.NEGATE, value))

        smaller = [dims.maximum(extent - 1, 0) for extent in matrix.shape[-2:]]
        return Turn(State([compute((*batch, *smaller), FLOAT64, remaining), compute(batch, FLOAT64, times_pivot)]))

    wide = ctx.elementwise(lambda value: scalar.cast(value, FLOAT64), x, dtype=FLOAT64)
    ones = compute(batch, FLOAT64, lambda index: scalar.constant(1, FLOAT64))
    result = repeat(ctx, size, State([wide, ones]), eliminate).state.tensors[1]
    return ctx.elementwise(lambda value: scalar.cast(value, x.dtype), result, dtype=x.dtype)
