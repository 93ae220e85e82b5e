"""Lays a constant operand out as its kernel reads it."""

from rocm_ep._compiler.primitives.build import static_shape
from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Loop, Packed, Tensor
from rocm_ep._compiler.symbolic.indexing import count, extents, flatten, index_of
from rocm_ep._compiler.symbolic.polynomial import Variable


def packed(value: Expression, outer: Loop, inner: Loop, dtype: DType, unit: int = 1) -> tuple[Expression, Loop]:
    """A constant operand, laid out with `inner` last and padded to whole units. Also gives the padded inner loop."""
    outer = tuple(variable for variable in outer if variable in value.variables)
    shape = static_shape((count(outer), count(inner)))
    assert shape is not None
    rows, length = shape
    position = Variable(length + -length % unit)
    tensor = Tensor((rows, position.extent), dtype, Packed(outer, inner, value), (0, 1))
    return read(tensor, (flatten(index_of(outer), extents(outer)), position.dim)), (position,)
