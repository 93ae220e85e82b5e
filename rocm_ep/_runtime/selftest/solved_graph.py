"""A small graph, with its inputs and the answers that NumPy gives."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from rocm_ep._graph.model import Array, Graph, Node, ValueType

_OPSETS = {"": 23, "com.microsoft": 1}


class Value(NamedTuple):
    name: str
    array: Array


class SolvedGraph:
    """Its outputs are the values that no node reads."""

    def __init__(self) -> None:
        self.inputs: dict[str, Array] = {}
        self._constants: dict[str, Array] = {}
        self._values: dict[str, Array] = {}
        self._nodes: list[Node] = []
        self._answers: dict[str, Array] = {}
        self._random = np.random.default_rng(0)

    @property
    def graph(self) -> Graph:
        types = {name: ValueType(array.dtype, array.shape) for name, array in self._values.items()}
        return Graph(tuple(self._nodes), tuple(self.inputs), tuple(self._answers), self._constants, types)

    def error_of(self, outputs: Sequence[Array]) -> float:
        """That of the worst element, over its output's root mean square. Integers are right, or infinitely wrong."""
        return max(_error(actual, answer) for actual, answer in zip(outputs, self._answers.values(), strict=True))

    def noise(self, *shape: int, dtype: npt.DTypeLike = np.float32) -> Array:
        """Of both signs, so that one lost or doubled term shows. Integers take their type's whole range."""
        if np.dtype(dtype).kind == "f":
            return self._random.uniform(-1, 1, shape).astype(dtype)
        return self._random.integers(0, 256, shape, np.uint8).view(dtype)

    def input(self, array: Array) -> Value:
        return self._add(array, self.inputs)

    def constant(self, array: npt.ArrayLike) -> Value:
        return self._add(np.asarray(array), self._constants)

    def node(
        self, op_type: str, inputs: Sequence[Value], *answers: Array, domain: str = "", **attributes: Any
    ) -> Value:
        """Gives its first output."""
        for value in inputs:
            self._answers.pop(value.name, None)
        outputs = [self._add(answer, self._answers) for answer in answers]
        reads, writes = (tuple(value.name for value in values) for values in (inputs, outputs))
        self._nodes.append(
            Node("", op_type, domain, _OPSETS[domain], reads, writes, attributes, index=len(self._nodes))
        )
        return outputs[0]

    def transposed(self, value: Value, *order: int) -> Value:
        return self.node("Transpose", [value], value.array.transpose(order), perm=order)

    def _add(self, array: Array, owner: dict[str, Array]) -> Value:
        name = f"v{len(self._values)}"
        owner[name] = self._values[name] = np.asarray(array, order="C")
        return Value(name, owner[name])


def _error(actual: Array, answer: Array) -> float:
    if answer.dtype.kind != "f" or actual.shape != answer.shape:
        return 0.0 if np.array_equal(actual, answer) else math.inf
    if not np.isfinite(actual).all():
        return math.inf
    wide = answer.astype(np.float64)
    return float(np.abs(actual - wide).max() / np.sqrt(np.mean(np.square(wide))))
