"""Makes a schedule."""

from collections.abc import Iterable

from rocm_ep._primitives.build import is_constant
from rocm_ep._primitives.dataflow import Dataflow, Readback
from rocm_ep._primitives.dtypes import FLOAT16, FLOAT32, DType
from rocm_ep._primitives.expression import Form
from rocm_ep._primitives.tensor import Input, Tensor
from rocm_ep._schedule.fusion import fuse
from rocm_ep._schedule.steps import Group, Schedule


def schedule(dataflow: Dataflow, *, fp16_enable: bool) -> Schedule:
    steps = fuse(dataflow)
    return Schedule(steps, _matrix_operands_as_halves(steps) if fp16_enable else {})


def _matrix_operands_as_halves(steps: Iterable[Group | Readback]) -> dict[Tensor, DType]:
    """The matrix unit rounds these to float16 anyway. All else, where the overflows are, stays float32."""
    operands = (factor for step in steps if isinstance(step, Group) for factor in step.primitive.factors)
    tensors = (operand.detail for operand in operands if operand.form is Form.LOAD)
    return {
        tensor: FLOAT16
        for tensor in tensors
        if tensor.dtype == FLOAT32 and not isinstance(tensor.primitive, Input) and not is_constant(tensor)
    }
