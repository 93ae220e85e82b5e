"""Weights that stay compressed in memory."""

from collections.abc import Callable, Sequence

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import INT32, DType
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim

_BIT_FIELD = Function("bit_field", "{0} >> {1} & {2}", lambda word, shift, mask: word >> shift & mask)


def decoded_on_read(shape: Sequence[Dim], dtype: DType, element: Callable[[Index], Expression]) -> Tensor:
    """Like `compute`, for a tensor that is never in memory: each reader decodes the elements that it needs."""
    return compute(shape, dtype, lambda index: scalar.call(functions.DECODED, element(index)))


def bit_field(word: Expression, first: Dim, length: int) -> Expression:
    """As an int32. `first` counts from the least significant bit."""
    return scalar.call(_BIT_FIELD, scalar.cast(word, INT32), scalar.integer(first, INT32), (1 << length) - 1)
