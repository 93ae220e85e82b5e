"""Makes a schedule."""

from collections.abc import Sequence

from rocm_ep._compiler.primitives.dataflow import Branch, Readback, Region, Repeat
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32, DType
from rocm_ep._compiler.primitives.expression import Form
from rocm_ep._compiler.primitives.tensor import MultiOutput, Tensor, Update
from rocm_ep._compiler.schedule.fusion import fuse, takes_a_kernel
from rocm_ep._compiler.schedule.steps import Control, Group, Schedule, Step
from rocm_ep._compiler.schedule.updates import place_updates


def schedule(region: Region, *, fp16_enable: bool) -> Schedule:
    return _schedule(region, fp16_enable, region.results)[0]


def _schedule(region: Region, fp16_enable: bool, outputs: Sequence[Tensor] = ()) -> tuple[Schedule, list[Tensor]]:
    barriers = [b if isinstance(b, Readback) else _control(b, fp16_enable) for b in region.barriers]
    steps, older = fuse(region, barriers)
    steps, lodgers = place_updates(region, steps, outputs)
    return Schedule(region, steps, _matrix_operands_as_halves(region, steps) if fp16_enable else {}, lodgers), older


def _control(flow: Branch | Repeat, fp16_enable: bool) -> Control:
    bodies = [_schedule(region, fp16_enable) for region in flow.regions]
    reads = dict.fromkeys(tensor for _, older in bodies for tensor in older)
    for item in flow.carried if isinstance(flow, Repeat) else ():
        reads.pop(item.current, None)
        reads[item.first] = None
    return Control(flow, tuple(body for body, _ in bodies), tuple(reads))


def _matrix_operands_as_halves(region: Region, steps: Sequence[Step]) -> dict[Tensor, DType]:
    """The matrix unit rounds these to float16 anyway. All else, where the overflows are, stays float32."""
    operands = (factor for step in steps if isinstance(step, Group) for factor in step.primitive.factors)
    tensors = (operand.detail for operand in operands if operand.form is Form.LOAD)
    shared = {tensor for step in steps if isinstance(step, Control) for tensor in step.reads}
    for step in steps:
        if isinstance(step, Group) and isinstance(step.primitive, MultiOutput | Update):
            shared.update(step.written, [step.primitive.base] if isinstance(step.primitive, Update) else ())
    return {
        tensor: FLOAT16
        for tensor in tensors
        if tensor.dtype == FLOAT32 and takes_a_kernel(tensor, region.first_serial) and tensor not in shared
    }
