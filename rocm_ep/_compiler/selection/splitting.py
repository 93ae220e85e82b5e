"""A few long reductions, softmaxes or running totals would leave most of a GPU idle, so they are cut into parts."""

from dataclasses import replace

from rocm_ep._base.targets import Target
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import prefix
from rocm_ep._compiler.primitives.reduce import COMBINERS, identity, reduction
from rocm_ep._compiler.primitives.regions import Scope, branch
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import (
    Normalization,
    Normalizer,
    Prefix,
    Reducer,
    Reduction,
    Tensor,
    next_serial,
)
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, bind_flat, count, index_of, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, bounds, product

_MOST_TERMS_IN_ONE_STAGE = 2048
_OUTPUTS_THAT_FILL_A_UNIT = 128
_SHORTEST_PART = 256
_VECTOR_LENGTH = 4
_PARTS_FOR_A_UNIT = 8

_LONGEST_SINGLE_SOFTMAX = 1 << 14

_PREFIX_PART = 4096
_FEWEST_PREFIX_PARTS = 4
_STRIDED_PART = 32
_NARROWEST_STRIDED_PART = 16
_FEWEST_ELEMENTS_IN_STRIDED_PARTS = 1 << 20  # fewer stay in the cache, however they are walked
_ROWS_THAT_FILL_A_UNIT = 256


def split_reduction(target: Target, tensor: Tensor, whole: Reduction) -> Tensor:
    """The first stage combines the terms of each part, and the second the parts."""
    loop, terms, units = whole.loop, count(whole.terms), target.compute_units
    is_full = bounds(count(loop))[0] >= _OUTPUTS_THAT_FILL_A_UNIT * units
    if bounds(terms)[1] <= _MOST_TERMS_IN_ONE_STAGE or is_full:
        return tensor
    wanted = dims.ceil_div(_OUTPUTS_THAT_FILL_A_UNIT * units, dims.maximum(count(loop), 1))
    unit = _SHORTEST_PART if isinstance(terms, int) else _VECTOR_LENGTH
    shared = dims.ceil_div(terms, unit * dims.clamp(wanted, 1, _PARTS_FOR_A_UNIT * units))
    length = unit * dims.shortened(
        dims.maximum(shared, dims.clamp(dims.ceil_div(terms, unit), 1, _SHORTEST_PART // unit))
    )
    part, offset = Variable(dims.ceil_div(terms, length)), Variable(length)
    position = part.dim * length + offset.dim
    exists = scalar.condition(dims.less(position, terms))
    bound = rewrite(whole.term, bind_flat(whole.terms, position), mask=exists)
    padded = scalar.where(exists, bound, identity(whole.reducer, bound.dtype))
    first_stage = Reduction((part, *loop), whole.reducer, (offset,), padded)
    order = (0, *(axis + 1 for axis in tensor.order))
    partial = Tensor((part.extent, *tensor.shape), tensor.dtype, first_stage, order)
    if whole.reducer in COMBINERS:
        return reduction(whole.reducer, loop, (part,), read(partial, (part.dim, *index_of(loop))), tensor.dtype)

    def leader(chosen: Dim, index: Index) -> Dim:
        """The padding wins only where the last term equals it."""
        return dims.minimum(chosen * length + scalar.lookup(read(partial, (chosen, *index)), length), terms - 1)

    contender = rewrite(whole.term, bind_flat(whole.terms, leader(part.dim, index_of(loop))))
    winners = reduction(whole.reducer, loop, (part,), contender, tensor.dtype)
    return compute(
        tensor.shape, tensor.dtype, lambda i: scalar.integer(leader(scalar.lookup(read(winners, i), part.extent), i))
    )


def is_long_softmax(target: Target, tensor: Tensor) -> Dim:
    """A free length is usually a sequence's, which is short. So the plan asks only about a lone row."""
    whole = tensor.primitive
    if not isinstance(whole, Normalization) or whole.normalizer not in (Normalizer.SOFTMAX, Normalizer.LOG_SOFTMAX):
        return 0
    length, rows = (bounds(count(loop))[0] for loop in (whole.columns, whole.rows))
    if whole.is_strided(tensor) and length * rows >= _FEWEST_ELEMENTS_IN_STRIDED_PARTS:
        return int(length > _STRIDED_PART and rows < _ROWS_THAT_FILL_A_UNIT * target.compute_units)
    if bounds(count(whole.rows))[1] == 1:
        return dims.less(_LONGEST_SINGLE_SOFTMAX, count(whole.columns))
    return int(length > _LONGEST_SINGLE_SOFTMAX and rows < target.compute_units)


def split_softmax(target: Target, scope: Scope, tensor: Tensor) -> Tensor:
    if (is_long := is_long_softmax(target, tensor)) == 0:
        return tensor
    sides = [lambda _: [_by_reductions(target, tensor)], lambda _: [replace(tensor, serial=next_serial())]]
    return branch(scope, is_long, sides)[0]


def _by_reductions(target: Target, tensor: Tensor) -> Tensor:
    """They are split in their turn."""
    whole = tensor.primitive
    assert isinstance(whole, Normalization)

    def over_rows(reducer: Reducer, term: Expression) -> Expression:
        single = reduction(reducer, whole.rows, whole.columns, term, term.dtype)
        assert isinstance(single.primitive, Reduction)
        return read(split_reduction(target, single, single.primitive), index_of(whole.rows))

    peak = over_rows(Reducer.MAXIMUM, whole.value)
    below = scalar.subtract(whole.value, peak)
    weight = scalar.call(functions.EXP, below)
    if whole.normalizer is Normalizer.SOFTMAX:
        result = scalar.multiply(weight, scalar.divide(1, over_rows(Reducer.SUM, weight)))
    else:  # added to the peak's 1, small terms would be lost, and with them all of the peak's result
        is_peak = scalar.equal(below, 0)
        peaks = over_rows(Reducer.SUM, scalar.cast(is_peak, below.dtype))
        rest = scalar.add(scalar.subtract(peaks, 1), over_rows(Reducer.SUM, scalar.where(is_peak, 0, weight)))
        result = scalar.subtract(below, scalar.call(functions.LOG1P, rest))
    return compute(tensor.shape, tensor.dtype, lambda i: rewrite(result, dict(zip(whole.loop, i, strict=True))))


def split_prefix(target: Target, tensor: Tensor, whole: Prefix) -> Tensor:
    """Each part has running totals of its own, and then takes on the total of those before it."""
    shape, axis, reducer = tensor.shape, whole.loop.index(whole.position), whole.reducer
    length, rows = shape[axis], product(replaced(shape, axis, 1))
    beside = product(shape[other] for other in tensor.order[tensor.order.index(axis) + 1 :])
    is_little = bounds(tensor.size)[0] < _FEWEST_ELEMENTS_IN_STRIDED_PARTS
    if bounds(beside)[0] >= _NARROWEST_STRIDED_PART and not is_little:  # a thread walks each part
        size, is_worth_it = _STRIDED_PART, bounds(rows)[0] < _ROWS_THAT_FILL_A_UNIT * target.compute_units
    else:
        size, is_worth_it = _PREFIX_PART, bounds(rows)[0] < target.compute_units
    if not is_worth_it or bounds(length)[1] <= _FEWEST_PREFIX_PARTS * size:
        return tensor

    def in_part(index: Index) -> Expression:
        position = dims.minimum(index[0] * size + index[1 + axis], length - 1)
        return rewrite(whole.value, dict(zip(whole.loop, replaced(index[1:], axis, position), strict=True)))

    parts = dims.ceil_div(length, size)
    local = prefix(reducer, (parts, *replaced(shape, axis, dims.minimum(length, size))), 1 + axis, in_part)
    ends = (dims.maximum(parts - 1, 0), *replaced(shape, axis, 1))
    totals = prefix(reducer, ends, 0, lambda index: read(local, replaced(index, 1 + axis, size - 1)))

    def element(index: Index) -> Expression:
        part, offset = dims.floor_div(index[axis], size), dims.mod(index[axis], size)
        follows = scalar.condition(dims.less(0, part))
        before = read(totals, (part - 1, *replaced(index, axis, 0)), follows)
        own = read(local, (part, *replaced(index, axis, offset)))
        return scalar.call(COMBINERS[reducer], scalar.where(follows, before, identity(reducer, own.dtype)), own)

    return compute(shape, local.dtype, element)
