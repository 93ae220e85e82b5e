"""Weights that stay compressed in memory."""

from collections.abc import Callable, Sequence

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT32, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim


def decoded_on_read(shape: Sequence[Dim], dtype: DType, element: Callable[[Index], Expression]) -> Tensor:
    """Like `compute`, for a tensor that is never in memory: each reader decodes the elements that it needs."""
    return compute(shape, dtype, lambda index: scalar.call(functions.DECODED, element(index)))


def bit_field(word: Expression, first: Dim, length: int) -> Expression:
    """As an int32. `first` counts from the least significant bit."""
    return scalar.call(functions.BIT_FIELD, scalar.cast(word, INT32), scalar.integer(first, INT32), (1 << length) - 1)


def dequantized(code: Expression, scale: Expression, zero_point: Expression, bits: int) -> Expression:
    """As float32, in the form that a matrix product decodes fastest. `code` is an int32 that is never negative."""
    zero_point = zero_point if zero_point.dtype == INT32 else scalar.cast(zero_point, FLOAT32)
    return scalar.call(functions.DEQUANTIZED[bits], code, scalar.cast(scale, FLOAT32), zero_point, dtype=FLOAT32)
