"""Whatever stays on the host equals NumPy's wrapping arithmetic, and overflows nowhere on the way."""

import random

import numpy as np
import pytest

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import BOOL, INT32, INT64
from rocm_ep._compiler.primitives.expression import Form, make
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE
from rocm_ep._compiler.primitives.size_arithmetic import may_have_wrapped
from rocm_ep._compiler.primitives.small_operands import SmallOperands
from rocm_ep._compiler.symbolic.polynomial import Substitution, Symbol, factors, terms, walk_factors

ARITHMETIC = [functions.ADD, functions.SUBTRACT, functions.MULTIPLY, functions.MULTIPLY, functions.TRUNCATED_DIV]
ARITHMETIC += functions.FLOOR_MOD, functions.MAXIMUM, functions.MINIMUM
COMPARISONS = functions.LESS, functions.AT_LEAST, functions.EQUAL
CONSTANTS = [0, 1, -1, 2, -7, 768, 65537, 2**24 + 1, 1103515245, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]


def evaluated(dim, values):
    """Asserts that each term and each partial sum fits in a register."""
    substitute = Substitution(values)
    operands = (operand for factor in walk_factors(factors(dim)) for operand in getattr(factor, "operands", ()))
    for part in (*operands, dim):
        total = 0
        for monomial, scale in terms(part):
            term = scale
            for factor in monomial:
                term *= substitute(factor.dim)
            total += term
            assert all(-(2**63) <= number < 2**63 for number in (scale, term, total)), part
    return substitute(dim)


def random_step(rng, pool, dtype):
    """An expression, and the same over constants, which NumPy folds."""
    constant = scalar.constant(rng.choice(CONSTANTS), dtype)
    operands = [tuple(scalar.cast(side, dtype) for side in rng.choice(pool)) for _ in range(2)]
    if rng.random() < 0.6:
        operands[rng.randrange(2)] = constant, constant
    function = rng.choice(COMPARISONS if rng.random() < 0.2 else ARITHMETIC)
    result = BOOL if function in COMPARISONS else dtype
    return tuple(scalar.call(function, *sides, dtype=result) for sides in zip(*operands, strict=True))


@pytest.mark.parametrize("types", [[INT32], [INT64], [INT32, INT64]], ids=str)
def test_random_arithmetic_on_sizes(types):
    checked = 0
    for seed in range(150):
        rng = random.Random(seed)
        values = {Symbol(name, 0, LARGEST_SIZE): rng.choice([0, 1, 3, 64, 1500]) for name in "nm"}
        pool = [(scalar.integer(symbol.dim), scalar.integer(value)) for symbol, value in values.items()]
        for _ in range(12):
            symbolic, folded = random_step(rng, pool, np.dtype(rng.choice(types)))
            if (dim := scalar.as_dim(symbolic)) is not None:
                assert evaluated(dim, values) == scalar.as_dim(folded), (seed, dim)
                pool.append((symbolic, folded))
                checked += 1
    assert checked > 1000


def test_random_arithmetic_on_data_that_is_guessed_to_be_small():
    """The guesses never overflow, and while they hold every conclusion is right."""
    checked = 0
    for seed in range(300):
        rng, small = random.Random(seed), SmallOperands()
        numbers = [*CONSTANTS, *[2**29 - 1, 1 - 2**29, 5, -3] * 4]
        values = {Symbol(name, -(2**63), 2**63 - 1, from_data=True): rng.choice(numbers) for name in "ab"}
        values[Symbol("n", 0, LARGEST_SIZE)] = rng.choice([0, 3, 1500])
        pool = [(scalar.integer(symbol.dim), scalar.integer(value)) for symbol, value in values.items()]
        for _ in range(10):
            constant = scalar.integer(rng.choice(CONSTANTS))
            operands, known = zip(*rng.sample([rng.choice(pool), rng.choice([*pool, (constant,) * 2])], 2), strict=True)
            function = rng.choice([*ARITHMETIC, *COMPARISONS])
            dtype, earlier = BOOL if function in COMPARISONS else INT64, len(small.guesses)
            symbolic = scalar.call(function, *small(make(Form.CALL, dtype, function, operands), operands), dtype=dtype)
            if 0 in [evaluated(guess, values) for guess in small.guesses[earlier:]]:
                break
            if (dim := scalar.as_dim(symbolic)) is not None and not may_have_wrapped(dim):
                folded = scalar.call(function, *known, dtype=dtype)
                assert evaluated(dim, values) == scalar.as_dim(folded), (seed, dim)
                pool.append((scalar.cast(symbolic, INT64), scalar.cast(folded, INT64)))
                checked += 1
    assert checked > 1000
