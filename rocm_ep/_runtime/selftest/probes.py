"""The self-test's small graphs and their answers, from NumPy.

They go through the compiler like any model, so the atoms are tried inside the kernels that models use.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rocm_ep._base.targets import Atom, Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.model import Array, Graph, Node, ValueType

# Of the root mean square. Real atoms round in their own ways, by under 0.2%; a misplaced element is off by 100%.
_TOLERANCE = 0.02
_OPSET = 21
# Several atoms each way, with a ragged edge.
_ROWS, _DEPTH, _COLUMNS = 72, 104, 88
_INTEGER_DEPTH = 1072
_LONG_ROWS = (12, 1000)  # more than a wave takes at once


@dataclass
class SelfTestGraph:
    options: CompileOptions
    inputs: dict[str, Array] = field(default_factory=dict)
    _constants: dict[str, Array] = field(default_factory=dict)
    _nodes: list[Node] = field(default_factory=list)
    _expected: list[Array] = field(default_factory=list)

    @property
    def graph(self) -> Graph:
        outputs = {node.outputs[0]: array for node, array in zip(self._nodes, self._expected, strict=True)}
        values = {**self.inputs, **self._constants, **outputs}
        types = {name: ValueType(array.dtype, array.shape) for name, array in values.items()}
        return Graph(tuple(self._nodes), tuple(self.inputs), tuple(outputs), self._constants, types)

    def wrong_parts(self, outputs: Sequence[Array]) -> list[str]:
        """The names of what gave a wrong answer."""
        results = zip(self._nodes, outputs, self._expected, strict=True)
        return list(dict.fromkeys(node.name for node, actual, expected in results if not _agrees(actual, expected)))

    def add_products(self, subject: str, dtype: type[np.floating]) -> None:
        """A weight is packed along K and an input lies across it, and an atom has a load for each."""
        for right_is_weight in (True, False):
            left = self._value((_ROWS, _DEPTH), dtype, self.inputs)
            right = self._value((_DEPTH, _COLUMNS), dtype, self._constants if right_is_weight else self.inputs)
            values = {**self.inputs, **self._constants}
            # Not @: this runs on a background thread, and OpenBLAS spins for ever if another thread forks meanwhile.
            product = np.einsum("ik,kj->ij", values[left], values[right], dtype=np.float64)
            self._node(subject, "MatMul", (left, right), product.astype(dtype))

    def add_integer_products(self, atom: Atom) -> None:
        """Over the whole range of both types, with sums beyond float32's digits. One row makes a GEMV."""
        random = np.random.default_rng(0)
        weights = self._constants["codes"] = random.integers(-128, 128, (_INTEGER_DEPTH, _COLUMNS), np.int8)
        weights[:, 0] = -127
        for subject, rows in ((f"the atom {atom.name}", _ROWS), (f"the dot product {atom.dot}", 1)):
            left = self.inputs[subject] = random.integers(0, 256, (rows, _INTEGER_DEPTH), np.uint8)
            left[0, 1:] = 255
            self._node(subject, "MatMulInteger", (subject, "codes"), left.astype(np.int32) @ weights)

    def add_wave_reductions(self) -> None:
        """The terms of the sum have both signs, so that one lost or doubled lane shows."""
        name = self._value(_LONG_ROWS, np.float32, self.inputs)
        self._constants["axes"] = np.array([-1], np.int64)
        self._node("the wave shuffle", "ReduceSum", (name, "axes"), self.inputs[name].sum(-1, keepdims=True))
        powers = np.exp(self.inputs[name])
        self._node("the wave shuffle", "Softmax", (name,), powers / powers.sum(-1, keepdims=True))

    def _value(self, shape: tuple[int, ...], dtype: type[np.floating], owner: dict[str, Array]) -> str:
        number = len(self.inputs) + len(self._constants)
        owner[f"x{number}"] = np.random.default_rng(number).uniform(-1, 1, shape).astype(dtype)
        return f"x{number}"

    def _node(self, subject: str, op_type: str, inputs: tuple[str, ...], expected: Array) -> None:
        number = len(self._nodes)
        self._nodes.append(Node(subject, op_type, "", _OPSET, inputs, (f"y{number}",), index=number))
        self._expected.append(expected)


def probes_for(target: Target) -> list[SelfTestGraph]:
    exact = SelfTestGraph(CompileOptions(use_tf32=False))
    exact.add_wave_reductions()
    exact.add_products(f"the atom {target.half_atom.name}", np.float16)
    exact.add_products(f"the atom {target.float_atom.name}", np.float32)
    exact.add_integer_products(target.byte_atom)
    if target.tf32_atom is None:
        return [exact]
    rounded = SelfTestGraph(CompileOptions(use_tf32=True))
    rounded.add_products(f"the atom {target.tf32_atom.name}", np.float32)
    return [exact, rounded]


def _agrees(actual: Array, expected: Array) -> bool:
    if expected.dtype.kind == "i":
        return np.array_equal(actual, expected)
    wide = expected.astype(np.float64)
    allowed = _TOLERANCE * np.sqrt(np.mean(np.square(wide)))
    return actual.shape == expected.shape and bool(np.all(np.abs(actual - wide) <= allowed))
