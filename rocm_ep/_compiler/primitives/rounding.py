"""Where a float16 or bfloat16 value is rounded.

Fused arithmetic hands such values on in float32, as ONNX Runtime's CPU provider does from node to node. A value is
rounded where it is stored, and where it meets a cast or a step function. Those read it through a cast to its own type,
which stays when the load is replaced by the value, and costs nothing when it is not.
"""

from collections.abc import Iterable

from rocm_ep._compiler.primitives import functions
from rocm_ep._compiler.primitives.dtypes import HALVES, DType
from rocm_ep._compiler.primitives.expression import Expression, Form, make, walk
from rocm_ep._compiler.primitives.tensor import Constant, Input, Provided


def as_stored(value: Expression) -> Expression:
    """A tensor's element as memory would hold it, even if the work that makes it is fused. Other values pass."""
    if value.form is not Form.LOAD or value.detail.dtype not in HALVES or is_rounded(value, value.detail.dtype):
        return value
    return make(Form.CAST, value.dtype, value.detail.dtype, (value,))


def is_rounded(value: Expression, dtype: DType) -> bool:
    """Whether a cast to `dtype` would change nothing, whatever is fused."""
    if value.form is Form.LOAD:
        return bool(value.detail.dtype == dtype) and isinstance(value.detail.primitive, Constant | Input | Provided)
    return value.form is Form.CAST and value.detail == dtype


def as_loaded(value: Expression) -> Expression:
    """Undoes `as_stored`, for a load that is sure to come from memory."""
    if value.form is Form.CAST and (load := value.operands[0]).form is Form.LOAD and load.detail.dtype == value.detail:
        return load
    return value


def steps_in(roots: Iterable[Expression]) -> list[Expression]:
    """The casts and the step functions."""
    return [part for part in walk(roots) if part.form is Form.CAST or part.detail in functions.STEP_FUNCTIONS]
