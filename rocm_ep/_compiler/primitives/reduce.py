"""Makes reductions and normalisations."""

from collections.abc import Callable, Collection, Sequence

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, every_index, natural_order, static_shape
from rocm_ep._compiler.primitives.dtypes import FLOATS, INT64, DType, compute_type, highest, lowest
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.rounding import as_stored
from rocm_ep._compiler.primitives.tensor import Loop, Normalization, Normalizer, Reducer, Reduction, Tensor
from rocm_ep._compiler.symbolic.indexing import Index, extents, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, product

COMBINERS = {
    Reducer.SUM: functions.ADD,
    Reducer.PRODUCT: functions.MULTIPLY,
    Reducer.MAXIMUM: functions.MAXIMUM,
    Reducer.MINIMUM: functions.MINIMUM,
}
_SEEKING_SMALLEST = (Reducer.MINIMUM, Reducer.FIRST_SMALLEST, Reducer.LAST_SMALLEST)
_MOST_UNROLLED_TERMS = 8


def identity(reducer: Reducer, dtype: DType) -> Expression:
    """The term that changes nothing."""
    if reducer in (Reducer.SUM, Reducer.PRODUCT):
        return scalar.constant(int(reducer is Reducer.PRODUCT), dtype)
    return scalar.constant(highest(dtype) if reducer in _SEEKING_SMALLEST else lowest(dtype), dtype)


def reduce(
    reducer: Reducer, shape: Sequence[Dim], terms: Sequence[Dim], term: Callable[[Index, Index], Expression]
) -> Tensor:
    """The tensor whose element at `index` combines `term(index, position)` over all positions in the shape `terms`.

    Its type is that of the terms, so never a short float; or int64, where the reducer gives a position.
    """
    loop, positions = new_variables(shape), new_variables(terms)
    value = term(index_of(loop), index_of(positions))
    if reducer not in COMBINERS:
        return reduction(reducer, loop, positions, as_stored(value), INT64)
    known = static_shape(terms)
    if known is not None and bounds(product(known))[1] <= (1 if value.dtype in FLOATS else _MOST_UNROLLED_TERMS):
        return _unrolled(reducer, loop, positions, value, known)
    order = natural_order(positions, [value])
    positions = tuple(positions[axis] for axis in order)
    return reduction(reducer, loop, positions, value, value.dtype)


def reduction(reducer: Reducer, loop: Loop, terms: Loop, term: Expression, dtype: DType) -> Tensor:
    return Tensor(extents(loop), dtype, Reduction(loop, reducer, terms, term), natural_order(loop, [term]))


def _unrolled(reducer: Reducer, loop: Loop, terms: Loop, term: Expression, shape: tuple[int, ...]) -> Tensor:
    """As elementwise work, a product of sizes stays symbolic."""

    def element(index: Index) -> Expression:
        total = None
        for position in every_index(shape):
            value = rewrite(term, dict(zip(loop + terms, index + position, strict=True)))
            total = value if total is None else scalar.call(COMBINERS[reducer], total, value)
        return total or identity(reducer, term.dtype)

    return compute(extents(loop), term.dtype, element)


def normalize(tensor: Tensor, axes: Collection[int], normalizer: Normalizer, epsilon: float = 0.0) -> Tensor:
    loop = new_variables(tensor.shape)
    value = read(tensor, index_of(loop))
    assert value.dtype == compute_type(tensor.dtype)
    order = natural_order(loop, [value])
    rows = tuple(loop[axis] for axis in order if axis not in axes)
    columns = tuple(loop[axis] for axis in order if axis in axes)
    return Tensor(tensor.shape, tensor.dtype, Normalization(loop, normalizer, rows, columns, value, epsilon), order)


def gain_for(variance: Expression, epsilon: float) -> Expression:
    return scalar.divide(1, scalar.call(functions.SQRT, scalar.add(variance, epsilon)))
