"""Standardises rows that are few and long, or strided, as an image's channels and groups of channels are.

One block for each row would leave the card idle, or waste most of each line of memory. So the rows are cut into parts.
"""

from collections.abc import Callable

from rocm_ep._base.targets import Target
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import gain_for, reduce
from rocm_ep._compiler.primitives.rewrite import masked, read, rewrite
from rocm_ep._compiler.primitives.tensor import Loop, Normalization, Reducer, Reduction, Tensor
from rocm_ep._compiler.selection.splitting import split_reduction
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, bind_flat, count, extents, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, bounds

_LONGEST_ROW_FOR_ONE_BLOCK = 1 << 15
_LONGEST_STRIDED_ROW_FOR_ONE_BLOCK = 1 << 10
_PART_UNIT = 128
_MOST_PARTS = 256
_MOST_PARTIAL_SUMS = 2048  # for one row, so that adding them up takes one kernel


def split_standardization(target: Target, tensor: Tensor, whole: Normalization) -> Tensor:
    varying = [whole.loop[axis] for axis in tensor.order if tensor.shape[axis] != 1]
    last_kept = max((place for place, variable in enumerate(varying) if variable in whole.rows), default=-1)
    outer = tuple(variable for variable in varying[: last_kept + 1] if variable in whole.columns)
    inner = tuple(varying[last_kept + 1 :])
    longest = _LONGEST_STRIDED_ROW_FOR_ONE_BLOCK if outer else _LONGEST_ROW_FOR_ONE_BLOCK
    if bounds(count(whole.columns))[1] <= longest:
        return tensor
    mean, variance = _moments_in_one_pass(target, whole, *((outer, inner) if outer else (inner, ())))
    gain = compute(mean.shape, mean.dtype, lambda row: gain_for(read(variance, row), whole.epsilon))
    row = index_of(whole.rows)
    result = scalar.multiply(scalar.subtract(whole.value, read(mean, row)), read(gain, row))
    return compute(tensor.shape, tensor.dtype, lambda i: rewrite(result, dict(zip(whole.loop, i, strict=True))))


def _moments_in_one_pass(target: Target, whole: Normalization, outer: Loop, inner: Loop) -> list[Tensor]:
    """The mean and the variance. The `outer` columns are cut into parts, each with sums for every `inner` one.

    A part's sums are of the distances from one of its own elements. So a large mean cancels nothing, as it would in
    the mean square less the squared mean.
    """
    rows, terms = extents(whole.rows), count(outer)
    most_parts = max(min(_MOST_PARTS, _MOST_PARTIAL_SUMS // max(bounds(count(inner))[1], 1)), 16)
    length = _PART_UNIT * dims.maximum(dims.ceil_div(terms, _PART_UNIT * most_parts), 1)
    parts = dims.minimum(dims.ceil_div(terms, length), most_parts)

    def at(row: Index, position: Dim, within: Index, mask: Expression = scalar.TRUE) -> Expression:
        bindings = bind_flat(outer, position) | dict(zip((*whole.rows, *inner), (*row, *within), strict=True))
        return masked(whole.value, bindings, mask)

    def pivot(row: Index, part: Dim, within: Index) -> Expression:
        return at(row, part * length, within)

    kept, across = new_variables(rows), new_variables(extents(inner))
    part, power, offset = map(Variable, (parts, 2, length))
    exists = scalar.condition(dims.less(part.dim * length + offset.dim, terms))
    value = at(index_of(kept), part.dim * length + offset.dim, index_of(across), exists)
    distance = scalar.where(exists, scalar.subtract(value, pivot(index_of(kept), part.dim, index_of(across))), 0)
    term = scalar.multiply(distance, scalar.where(scalar.condition(power.dim), distance, 1))
    loop = (part, *kept, *across, power)
    sums = Tensor(extents(loop), term.dtype, Reduction(loop, Reducer.SUM, (offset,), term), tuple(range(len(loop))))

    def of_part(row: Index, place: Index) -> tuple[Expression, ...]:
        """Its count, its pivot, and its two sums."""
        size = scalar.number(dims.minimum(terms - place[0] * length, length), sums.dtype)
        first, second = (read(sums, (place[0], *row, *place[1:], power)) for power in (0, 1))
        return size, pivot(row, place[0], place[1:]), first, second

    def from_start(row: Index, place: Index) -> Expression:
        size, centre, first, _ = of_part(row, place)
        return scalar.add(first, scalar.multiply(size, scalar.subtract(centre, pivot(row, 0, (0,) * len(inner)))))

    def squares(row: Index, place: Index) -> Expression:
        size, centre, first, second = of_part(row, place)
        shift = scalar.divide(first, size)
        spread = scalar.maximum(scalar.subtract(second, scalar.multiply(first, shift)), 0)
        apart = scalar.add(scalar.subtract(centre, read(mean, row)), shift)
        return scalar.add(spread, scalar.multiply(size, scalar.multiply(apart, apart)))

    def average(term: Callable[[Index, Index], Expression]) -> Callable[[Index], Expression]:
        totals = reduce(Reducer.SUM, rows, (parts, *extents(inner)), term)
        if isinstance(totals.primitive, Reduction):
            totals = split_reduction(target, totals, totals.primitive)
        return lambda row: scalar.divide(read(totals, row), scalar.number(count(whole.columns), sums.dtype))

    offsets = average(from_start)
    mean = compute(rows, sums.dtype, lambda row: scalar.add(pivot(row, 0, (0,) * len(inner)), offsets(row)))
    return [mean, compute(rows, sums.dtype, average(squares))]
