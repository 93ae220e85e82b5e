"""Standardises rows that may be few and long, or strided, as an image's channels and groups of channels are."""

from collections.abc import Callable, Sequence

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import before_reshaping, compute, reshaped
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import normalize, reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Reducer, Reduction, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, extents, index_of, new_variables, unflatten
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, bounds, product

_LONGEST_ROW_FOR_ONE_BLOCK = 1 << 15
_PART_UNIT = 128
_MOST_PARTS = 256
_MOST_PARTIAL_SUMS = 2048  # for one row, so that adding them up takes one kernel


def unmerged(x: Tensor, first_axis: int) -> Tensor:
    """The same elements, with the axes from `first_axis` on as they were before a Reshape merged them.

    Exporters spell a GroupNorm by merging each group's channels with the pixels. No order of the merged axis is
    channels-last, so whatever is computed from it would have to be transposed twice.
    """
    rest, split = product(x.shape[first_axis:]), list[Dim]()
    for size in reversed(before_reshaping(x).shape[2:]):
        if (left := dims.exact_quotient(rest, size)) is None:
            break
        rest, split = left, [size, *split]
    if before_reshaping(x) is x or not split:
        return x
    result = reshaped(x, (*x.shape[:first_axis], rest, *split))
    varying = [axis for axis in result.order if result.shape[axis] != 1]
    return x if varying == sorted(varying) else result


def gain_for(variance: Expression, epsilon: float) -> Expression:
    return scalar.divide(1, scalar.call(functions.SQRT, scalar.add(variance, epsilon)))


def standardized_planes(x: Tensor, first_axis: int, epsilon: float) -> Tensor:
    """Over the axes from `first_axis` on."""
    axes = range(first_axis, x.rank)
    varying = [axis for axis in x.order if x.shape[axis] != 1]
    last_kept = max((place for place, axis in enumerate(varying) if axis < first_axis), default=-1)
    outer = [axis for axis in varying[: last_kept + 1] if axis >= first_axis]
    inner = varying[last_kept + 1 :]
    if not outer and bounds(product(x.shape[first_axis:]))[1] <= _LONGEST_ROW_FOR_ONE_BLOCK:
        return normalize(x, axes, Normalizer.STANDARDIZE, epsilon)
    mean, variance = _moments_in_one_pass(x, first_axis, *((outer, inner) if outer else (inner, [])))
    gain = compute(mean.shape, mean.dtype, lambda i: gain_for(read(variance, i), epsilon))

    def element(index: Index) -> Expression:
        row = index[:first_axis]
        return scalar.multiply(scalar.subtract(read(x, index), read(mean, row)), read(gain, row))

    return compute(x.shape, x.dtype, element)


def _moments_in_one_pass(x: Tensor, first_axis: int, outer: Sequence[int], inner: Sequence[int]) -> list[Tensor]:
    """The mean and the variance. The `outer` axes are cut into parts, each with sums for every `inner` position.

    A part's sums are of the distances from one of its own elements. So a large mean cancels nothing, as it would in
    the mean square less the squared mean.
    """
    rows, outer_shape, inner_shape = ([x.shape[axis] for axis in axes] for axes in (range(first_axis), outer, inner))
    terms = product(outer_shape)
    most_parts = max(min(_MOST_PARTS, _MOST_PARTIAL_SUMS // max(bounds(product(inner_shape))[1], 1)), 16)
    length = _PART_UNIT * dims.maximum(dims.ceil_div(terms, _PART_UNIT * most_parts), 1)
    parts = dims.minimum(dims.ceil_div(terms, length), most_parts)

    def at(row: Index, position: Dim, within: Index, mask: Expression = scalar.TRUE) -> Expression:
        places = dict(zip((*outer, *inner), (*unflatten(position, outer_shape), *within), strict=True))
        return read(x, (*row, *(places.get(axis, 0) for axis in range(first_axis, x.rank))), mask)

    def pivot(row: Index, part: Dim, within: Index) -> Expression:
        return at(row, part * length, within)

    kept, across, part, power, offset = (
        new_variables(rows),
        new_variables(inner_shape),
        *map(Variable, (parts, 2, length)),
    )
    exists = scalar.condition(dims.less(part.dim * length + offset.dim, terms))
    value = at(index_of(kept), part.dim * length + offset.dim, index_of(across), exists)
    distance = scalar.where(exists, scalar.subtract(value, pivot(index_of(kept), part.dim, index_of(across))), 0)
    term = scalar.multiply(distance, scalar.where(scalar.condition(power.dim), distance, 1))
    loop = (part, *kept, *across, power)
    order = (0, *(1 + axis for axis in x.order if axis < first_axis), *range(1 + first_axis, len(loop)))
    sums = Tensor(extents(loop), term.dtype, Reduction(loop, Reducer.SUM, (offset,), term, is_staged=True), order)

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
        totals = reduce(Reducer.SUM, rows, (parts, *inner_shape), term)
        return lambda row: scalar.divide(read(totals, row), scalar.number(terms * product(inner_shape), sums.dtype))

    offsets = average(from_start)
    mean = compute(rows, sums.dtype, lambda row: scalar.add(pivot(row, 0, (0,) * len(inner)), offsets(row)))
    return [mean, compute(rows, sums.dtype, average(squares))]
