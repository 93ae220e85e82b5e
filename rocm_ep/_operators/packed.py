"""Weights that stay compressed in memory."""

from collections.abc import Callable, Sequence

from rocm_ep._primitives import scalar
from rocm_ep._primitives.build import natural_order
from rocm_ep._primitives.dtypes import INT32, DType
from rocm_ep._primitives.expression import Expression, Function
from rocm_ep._primitives.tensor import Map, Placement, Tensor
from rocm_ep._symbolic.indexing import Index, index_of, new_variables
from rocm_ep._symbolic.polynomial import Dim

# The host cannot evaluate this, so neither constant folding nor a kernel's packing of its weights expands them.
_ON_DEVICE = Function("on_device", "{0}", None, 0)
_BIT_FIELD = Function("bit_field", "{0} >> {1} & {2}", lambda word, shift, mask: word >> shift & mask)


def decoded_on_read(shape: Sequence[Dim], dtype: DType, element: Callable[[Index], Expression]) -> Tensor:
    """Like `compute`, for a tensor that is never in memory: each reader decodes the elements that it needs."""
    loop = new_variables(shape)
    value = scalar.call(_ON_DEVICE, element(index_of(loop)))
    return Tensor(tuple(shape), dtype, Map(loop, value, Placement.VIEW), natural_order(loop, [value]))


def bit_field(word: Expression, first: Dim, length: int) -> Expression:
    """As an int32. `first` counts from the least significant bit."""
    return scalar.call(_BIT_FIELD, scalar.cast(word, INT32), scalar.integer(first, INT32), (1 << length) - 1)
