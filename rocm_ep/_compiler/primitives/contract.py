"""Makes matrix products, convolutions among them."""

from collections.abc import Sequence

from rocm_ep._compiler.primitives.build import row_major
from rocm_ep._compiler.primitives.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Contraction, Loop, Tensor
from rocm_ep._compiler.symbolic.indexing import extents

MATRIX_TYPES = frozenset({FLOAT16, BFLOAT16, FLOAT32})


def contract(
    loop: Loop, depth: Loop, left: Expression, right: Expression, dtype: DType, order: Sequence[int] | None = None
) -> Tensor:
    """The tensor, with an axis for each variable of `loop`, that sums `left * right` over `depth`.

    It is fastest where the last of `depth` walks both operands' memory in order. A constant operand always does.
    The operands of an int32 sum may be int8.
    """
    order = row_major(len(loop)) if order is None else tuple(order)
    varying = [loop[axis] for axis in order if loop[axis].extent != 1]
    only_left, only_right = (
        [v for v in varying if v in a.variables - b.variables] for a, b in ((left, right), (right, left))
    )
    if only_right and varying[-1] in only_left:  # the kernel stores vectors of columns, so those should be innermost
        left, right = right, left
    batch = tuple(v for v in varying if v in left.variables and v in right.variables)
    rows = tuple(v for v in varying if v not in right.variables)
    columns = tuple(v for v in varying if v in right.variables and v not in left.variables)
    return Tensor(extents(loop), dtype, Contraction(loop, batch, rows, columns, depth, left, right), order)
