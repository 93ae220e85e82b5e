"""Folds the base of attention's exponential into the scores' scale, which saves a multiplication for each score."""

import math

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32, DType
from rocm_ep._compiler.primitives.expression import SKELETON_RESULT, Expression

_LARGEST_FACTOR_OF_HALVES = 2.0**64


def in_base_two(score: Expression, operands: DType) -> Expression | None:
    """log2(e) times the score, if it only scales or hides the product. An added mask could overflow."""
    if score.detail is functions.WHERE:
        visible, shown, hidden = score.operands
        if scalar.constant_value(hidden) != -math.inf or SKELETON_RESULT in visible.variables:
            return None
        inner = in_base_two(shown, operands)
        return None if inner is None else scalar.where(visible, inner, hidden)
    factor, product = math.log2(math.e), scalar.result(FLOAT32)
    while score.detail is functions.MULTIPLY or score.detail is functions.DIVIDE:
        is_divided, (score, other) = score.detail is functions.DIVIDE, score.operands
        if not is_divided and scalar.constant_value(score) is not None:
            score, other = other, score
        if not (number := scalar.constant_value(other)):
            return None
        factor = factor / float(number) if is_divided else factor * float(number)
    cannot_overflow = abs(factor) <= (_LARGEST_FACTOR_OF_HALVES if operands == FLOAT16 else 1)
    return scalar.multiply(product, factor) if score is product and cannot_overflow else None
