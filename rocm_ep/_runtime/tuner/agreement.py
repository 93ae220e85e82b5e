"""Whether a candidate computed what the default tilings compute.

The device decides: a network's GEMMs store gigabytes at a large batch, and every candidate is checked in full.
"""

from collections.abc import Mapping

import numpy as np

from rocm_ep._base.targets import Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT64, INT64, INTEGERS, DType, compute_type
from rocm_ep._graph.model import Array, Graph, Node, ValueType
from rocm_ep._plan.element_types import ELEMENT_TYPES
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._runtime.registry import DeviceArray, Executable, Memory, Provider

# Of an element plus the root mean square. Another order of summing is off by under 0.2%, a misplaced element by 100%.
_TOLERANCE = 0.02
_POISON = 0x7F  # in every byte, it makes NaN or a huge value
_OPSET = 25


class Judge:
    """For one tuner. It compiles a comparison for each element type that it meets."""

    def __init__(self, provider: Provider, target: Target) -> None:
        self.provider = provider
        self.kernels_compiled = 0
        self._target = target
        self._counters: dict[DType, Executable] = {}

    def agrees(self, actual: DeviceArray, expected: DeviceArray, slack: Array) -> bool:
        """It counts the elements that are right, so a comparison that fails to run refuses."""
        if expected.dtype not in self._counters:
            draft = draft_plan(_counting_graph(expected.dtype), self._target, CompileOptions(), complete=True)
            plan, compiled = draft.build()
            self.kernels_compiled += compiled
            self._counters[expected.dtype] = self.provider.load(encode_plan(plan), 1)
        size = expected.nbytes // expected.dtype.itemsize
        flat = [DeviceArray(self.provider, (size,), item.dtype, item.address) for item in (actual, expected)]
        count = np.zeros((), INT64)
        self._counters[expected.dtype].run_bound([*flat, slack], [count])
        return int(count) == size


class Answers:
    """The right values of a plan's checked outputs, by their positions among its outputs."""

    def __init__(self, judge: Judge, expected: Mapping[int, Array]) -> None:
        self._judge, provider = judge, judge.provider
        self._expected = {position: provider.to_device(array) for position, array in expected.items()}
        self._slack = {position: _slack(array) for position, array in expected.items()}
        largest = max((array.nbytes for array in expected.values()), default=0)
        self._poison = provider.to_device(np.full(largest, _POISON, np.uint8))

    def blank_outputs(self, count: int) -> list[DeviceArray | Memory]:
        """The checked outputs start as poison, so no earlier answer shows through."""
        outputs: list[DeviceArray | Memory] = [Memory.DEVICE] * count
        for position, like in self._expected.items():
            blank = outputs[position] = like.provider.empty(like.shape, like.dtype)
            blank.copy_from(DeviceArray(like.provider, like.shape, like.dtype, self._poison.address))
        return outputs

    def match(self, outputs: list[DeviceArray | Memory]) -> bool:
        """`outputs` came from `blank_outputs`, and a run has filled them."""
        return all(
            isinstance(actual := outputs[position], DeviceArray)
            and self._judge.agrees(actual, expected, self._slack[position])
            for position, expected in self._expected.items()
        )


def _slack(expected: Array) -> Array:
    """How far any element may be off, whatever its own size."""
    with np.errstate(all="ignore"):
        values = expected.ravel().astype(FLOAT64 if expected.itemsize > 4 else np.float32)
        finite = values[np.isfinite(values)]
        scale = np.sqrt(np.einsum("i,i", finite, finite, dtype=FLOAT64) / max(finite.size, 1))
    rounding = int(compute_type(expected.dtype) in INTEGERS)  # a quantised value may fall to the other side
    return np.array(_TOLERANCE * scale + rounding, FLOAT64)


def _counting_graph(dtype: DType) -> Graph:
    """How many elements are near enough, equal, or both NaN."""
    constants = {"tolerance": np.array(_TOLERANCE, FLOAT64), "zero": np.array(0, FLOAT64)}
    types = dict.fromkeys(("actual", "expected"), ValueType(dtype, ("size",)))
    types |= dict.fromkeys(("slack", *constants), ValueType(FLOAT64, ()))
    nodes: list[Node] = []

    def apply(op_type: str, result: DType, *inputs: str, **attributes: int) -> str:
        name = f"v{len(nodes)}"
        nodes.append(Node(name, op_type, "", _OPSET, inputs, (name,), attributes, index=len(nodes)))
        types[name] = ValueType(result, None)
        return name

    found, wanted = (apply("Cast", FLOAT64, name, to=ELEMENT_TYPES[FLOAT64]) for name in ("actual", "expected"))
    allowed = apply("Add", FLOAT64, apply("Mul", FLOAT64, apply("Abs", FLOAT64, wanted), "tolerance"), "slack")
    # By a difference, which is NaN where an infinite value would allow any error.
    excess = apply("Sub", FLOAT64, apply("Abs", FLOAT64, apply("Sub", FLOAT64, found, wanted)), allowed)
    both_nan = apply("And", BOOL, apply("IsNaN", BOOL, found), apply("IsNaN", BOOL, wanted))
    same = apply("Or", BOOL, apply("Equal", BOOL, found, wanted), both_nan)
    right = apply("Or", BOOL, apply("LessOrEqual", BOOL, excess, "zero"), same)
    count = apply("ReduceSum", INT64, apply("Cast", INT64, right, to=ELEMENT_TYPES[INT64]), keepdims=0)
    return Graph(tuple(nodes), ("actual", "expected", "slack"), (count,), constants, types)
