"""Random index arithmetic, simplified, must agree with Python's own wherever a kernel could evaluate it."""

import itertools
import operator
import random

import numpy as np
import pytest

from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import flatten, reshaped_index
from rocm_ep._compiler.symbolic.polynomial import Substitution, Symbol, Variable, bounds, ceiling, common_divisor, terms

ANY_OPERANDS = [
    *((function, function) for function in (operator.add, operator.add, operator.sub, operator.mul)),
    (dims.minimum, min),
    (dims.maximum, max),
    (dims.less, operator.lt),
    (dims.equal, operator.eq),
    (lambda a, b: dims.select(dims.less(a, 2), a, b), lambda a, b: a if a < 2 else b),
]
DIVISIONS = [(dims.floor_div, lambda a, b: b and a // b), (dims.mod, lambda a, b: b and a % b)]


def expression(rng, leaves, divisors, depth):
    """A dim, and the function that gives its value from its leaves' values."""
    if depth == 0:
        leaf, scale = rng.choice(leaves), rng.choice([1, 1, 1, 2, 4, 6, -1])
        number = rng.randint(-3, 12)
        return (number, lambda at: number) if rng.random() < 0.2 else (leaf.dim * scale, lambda at: at[leaf] * scale)
    a, a_at = expression(rng, leaves, divisors, depth - 1)
    if rng.random() < 0.4:
        (symbolic, plain), b = rng.choice(DIVISIONS), rng.choice(divisors)
        return symbolic(a, b), lambda at: plain(a_at(at), Substitution(at)(b))
    (symbolic, plain), (b, b_at) = rng.choice(ANY_OPERANDS), expression(rng, leaves, divisors, rng.randrange(depth))
    return symbolic(a, b), lambda at: int(plain(a_at(at), b_at(at)))


@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(150, 1500), marks=pytest.mark.full)], ids=str)
@pytest.mark.parametrize("in_kernel", [False, True])
def test_values_bounds_and_ceilings(seeds, in_kernel):
    """In a kernel a divisor is a positive size. On the host it is anything, and zero gives zero."""
    for seed in seeds:
        rng = random.Random(seed)
        n, m, shift = Symbol("n", 0, 1 << 48), Symbol("m", 0, 1 << 48), Symbol("shift", -9, 9)
        loop = [Variable(extent) for extent in (n.dim, 2 * m.dim, n.dim * m.dim, 4, 12)] * in_kernel
        divisors = [2, 3, 4, 8, n.dim, m.dim, 2 * m.dim, n.dim * m.dim, n.dim + 1] + [shift.dim, -3] * (not in_kernel)
        dim, value_at = expression(rng, [n, m, shift, *loop, *loop], divisors, rng.randint(2, 4))
        for _ in range(12):
            at = {n: rng.randint(in_kernel, 5), m: rng.randint(in_kernel, 3), shift: rng.randint(-9, 9)}
            at |= {variable: rng.randrange(Substitution(at)(variable.extent)) for variable in loop}
            value, substitute = value_at(at), Substitution(at)
            assert substitute(dim) == value, (seed, dim, at)
            assert bounds(dim)[0] <= value <= min(bounds(dim)[1], substitute(ceiling(dim))), (seed, dim, at)


def test_a_long_offset_and_a_long_stride_stay_short_and_keep_their_value():
    symbols, variable = [Symbol(f"n{i}", 0, 9) for i in range(200)], Variable(5)
    at = {variable: 3} | {symbol: 1 + i % 2 for i, symbol in enumerate(symbols)}
    offset, stride = 4, 4 * variable.dim
    for symbol in symbols:
        offset, stride = dims.shortened(offset - 4 * symbol.dim), dims.shortened(stride * (2 * symbol.dim - 3))
        assert len(terms(offset + stride)) < 60
    assert common_divisor(offset + stride) == 4
    assert (Substitution(at)(offset), Substitution(at)(stride)) == (4 - 4 * 300, 12)


def test_a_deep_index_has_a_value_and_a_ceiling():
    n, variable = Symbol("n", 0, 99), Variable(7)
    index, value = variable.dim, 5
    for step in range(500):
        index = dims.select(dims.less(index, n.dim), index + 1, dims.floor_div(index, 2 + step % 3))
        value = value + 1 if value < 20 else value // (2 + step % 3)
    substitute = Substitution({n: 20, variable: 5})
    assert substitute(index) == value <= substitute(ceiling(index))
    assert len(repr(index)) < 100


def test_a_reshape_keeps_each_elements_position():
    n = Symbol("n", 0, 1 << 48)
    shapes = [(n.dim, 12), (3, n.dim, 4), (2, 1, 6 * n.dim), (4 * n.dim, 3, 1), (2, 3, 2, n.dim), (12 * n.dim,)]
    rng = random.Random(0)
    for (shape, source), size in itertools.product(itertools.product(shapes, repeat=2), (1, 5)):
        loop, sized = [Variable(extent) for extent in shape], Substitution({n: size})
        index = reshaped_index([variable.dim for variable in loop], shape, source)
        for position in rng.sample(range(12 * size), 8):
            place = map(int, np.unravel_index(position, [*map(sized, shape)]))
            substitute = Substitution({n: size, **dict(zip(loop, place, strict=True))})
            assert tuple(map(substitute, index)) == np.unravel_index(position, [*map(sized, source)])
            assert substitute(flatten(index, source)) == position
