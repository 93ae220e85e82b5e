"""A guess that lets the host follow int64 arithmetic on data, such as `position + 1 < length`.

An element may be anything, so a sum may wrap, which only a kernel can do. Small operands cannot.
"""

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.expression import Expression, Form
from rocm_ep._compiler.primitives.size_arithmetic import lies_within, may_have_wrapped
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, is_from_data, variables

# The product of two small operands fits in an int64. The guess is tighter, so that a short sum needs no second guard.
_SMALL_END, _GUESSED_END = 1 << 31, 1 << 29


class SmallOperands:
    """An `OperandRule`. The expression that it yields is right only if all its `guesses` hold."""

    def __init__(self) -> None:
        self.guesses: list[Dim] = []

    def __call__(self, old: Expression, operands: tuple[Expression, ...]) -> tuple[Expression, ...]:
        if old.form is Form.CALL and (old.detail in functions.COMPARISONS or old.detail is functions.WHERE):
            return operands  # these take any value
        wide = [scalar.as_dim(operand) if operand.dtype == INT64 else None for operand in operands]
        if not any(dim is not None and is_from_data(dim) for dim in wide):
            return operands
        return tuple(
            operand if dim is None else scalar.integer(self._small(dim))
            for operand, dim in zip(operands, wide, strict=True)
        )

    def _small(self, dim: Dim) -> Dim:
        if isinstance(dim, int) or lies_within(dim, _SMALL_END) or may_have_wrapped(dim) or variables(dim):
            return dim
        # The clamp gives it its bounds, and keeps what follows from overflowing even before the guard has run.
        clamped = dims.clamp(dim, -_GUESSED_END, _GUESSED_END)
        self.guesses += dims.less(-_GUESSED_END, clamped), dims.less(clamped, _GUESSED_END)
        return clamped
