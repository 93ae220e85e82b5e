"""Which float32 tensors `fp16_enable` stores as float16.

The matrix unit rounds its operands anyway. Other readers of an operand, such as a residual connection, share the
rounded copy, unless that could cost them more than its last digits.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from rocm_ep._compiler.primitives import functions
from rocm_ep._compiler.primitives.dataflow import Readback, Region
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32, DType
from rocm_ep._compiler.primitives.expression import SKELETON_RESULT, Expression, Form, loads, walk
from rocm_ep._compiler.primitives.reduce import COMBINERS
from rocm_ep._compiler.primitives.rounding import steps_in
from rocm_ep._compiler.primitives.tensor import Map, MultiOutput, Reduction, Tensor, Update
from rocm_ep._compiler.schedule.fusion import takes_a_kernel
from rocm_ep._compiler.schedule.steps import Control, Group, Step
from rocm_ep._compiler.symbolic.polynomial import bounds, variables


def narrowed_operands(region: Region, steps: Sequence[Step]) -> dict[Tensor, DType]:
    readers = _Readers()
    readers.exact.update(region.results)
    readers.exact.update(tensor for step in steps if isinstance(step, Control) for tensor in step.reads)
    narrowed: dict[Tensor, DType] = {}
    readers.exact.update(step.tensor for step in steps if isinstance(step, Readback))
    for group in reversed([step for step in steps if isinstance(step, Group)]):
        for tensor in (store.tensor for store in group.stores):
            if tensor.dtype == FLOAT32 and takes_a_kernel(tensor, region.first_serial) and readers.allow(tensor):
                narrowed[tensor] = FLOAT16
        readers.add(group, is_narrowed=all(tensor in narrowed for tensor in group.written))
    return narrowed


class _Readers:
    """What the groups so far, taken from the last one back, do with each tensor."""

    def __init__(self) -> None:
        self.exact: set[Tensor] = set()  # these must stay as they are
        self._decisive: set[Tensor] = set()  # these reach a step function, with no matrix product on the way
        self._as_operand: defaultdict[Tensor, list[Expression]] = defaultdict(list)
        self._moved: set[Tensor] = set()  # into tensors that are narrowed
        self._read_otherwise: set[Tensor] = set()

    def allow(self, tensor: Tensor) -> bool:
        if tensor in self.exact or tensor in self._decisive:
            return False
        if tensor not in self._as_operand:
            return tensor in self._moved and tensor not in self._read_otherwise
        # What is no part of an operand may be out of float16's range.
        return tensor not in self._read_otherwise or _may_cover(tensor, self._as_operand[tensor])

    def add(self, group: Group, *, is_narrowed: bool) -> None:
        primitive, values = group.primitive, [store.value for store in group.stores]
        if isinstance(primitive, Update):
            self.exact.add(primitive.base)
        for factor in primitive.factors:
            if factor.form is Form.LOAD:
                self._as_operand[factor.detail].append(factor)
            else:
                self._read_otherwise.update(load.detail for load in loads([factor]))
        if not isinstance(primitive, Map):
            values += (value for value in primitive.expressions if value not in primitive.factors)
        whole = primitive.sources if isinstance(primitive, MultiOutput) else ()
        others = {*whole, *(load.detail for load in loads(values))}
        if is_narrowed and isinstance(primitive, Map) and _only_moves(values):
            self._moved |= others
        else:
            self._read_otherwise |= others
        picks = isinstance(primitive, Reduction) and primitive.reducer not in COMBINERS
        steps = steps_in(values)
        if picks or any(SKELETON_RESULT in step.variables for step in steps) or self._decisive & {*group.written}:
            self._decisive |= others
        else:
            self._decisive.update(load.detail for load in loads(steps))


def _only_moves(values: Sequence[Expression]) -> bool:
    """As a Concat does."""
    return all(
        part.detail is functions.WHERE for part in walk(values) if part.form is Form.CALL and part.dtype == FLOAT32
    )


def _may_cover(tensor: Tensor, operands: Sequence[Expression]) -> bool:
    """Whether on every axis the loads reach both ends, and visit enough positions for all that lie between."""
    for axis, extent in enumerate(tensor.shape):
        positions, length = {load.dims[axis] for load in operands}, bounds(extent)[1]
        lows, highs = zip(*map(bounds, positions), strict=True)
        visits = sum(math.prod(leaf.high + 1 for leaf in variables(position)) for position in positions)
        if min(lows) > 0 or max(highs) < length - 1 or visits < length:
            return False
    return True
