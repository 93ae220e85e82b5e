"""Small graphs in ONNX's text format, and the time that their kernels take."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx.parser

from rocm_ep._graph.load import load_model
from rocm_ep._graph.model import Array, Graph, ValueType
from rocm_ep._runtime.registry import Executable, Memory, Provider
from rocm_ep._runtime.registry.timing import TimedLaunch
from rocm_ep._runtime.service import CompileService
from rocm_ep._tools.bench.roofline import Work, count_operations

_HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> timed '
_FREE_SIZE = re.compile(r"\bfree(\d+)\b")
_INDICES = re.compile(r"below(\d+)")
_NOISE_LENGTH = 65521  # a prime, so that no two rows are alike


@dataclass(frozen=True)
class Problem:
    """Names say what an input is: w... is a weight, below100 holds indices, and of a table little is read.

    A size such as free100 is left open when the graph is compiled.
    """

    text: str
    dtype: str = "float32"  # of its products


class LoadedProblem:
    def __init__(self, provider: Provider, problem: Problem, stream: int = 0) -> None:
        self.model = onnx.parser.parse_model(_HEADER + problem.text)
        graph = load_model(self.model).typed
        fixed = load_model(onnx.parser.parse_model(_HEADER + _FREE_SIZE.sub(r"\1", problem.text))).typed
        self.feeds = {name: _values(name, fixed.types[name]) for name in graph.inputs}
        weights = {name: array for name, array in self.feeds.items() if name[0] == "w"}
        inputs = tuple(name for name in graph.inputs if name not in weights)
        # It has no digest, so that neither its plan nor its weights fill the cache.
        graph = Graph(graph.nodes, inputs, graph.outputs, {**graph.constants, **weights}, graph.types)
        self._executable = Executable(provider, provider.compile(graph, CompileService()), len(graph.outputs))
        self._inputs, self._stream = [provider.to_device(self.feeds[name]) for name in inputs], stream
        self._output_count = len(graph.outputs)
        read = sum(array.nbytes for name, array in self.feeds.items() if name != "table")
        written = sum(_bytes(fixed.types[name]) for name in graph.outputs)
        self.work = Work(_operations(fixed), read + written, problem.dtype)
        self.shapes = ", ".join("x".join(map(str, array.shape)) for array in self.feeds.values())

    def outputs(self) -> Sequence[object]:
        return self._executable.run_bound(self._inputs, [Memory.HOST] * self._output_count, self._stream)

    def launches(self) -> list[TimedLaunch]:
        launches: list[TimedLaunch] = []
        self._executable.run_bound(self._inputs, [Memory.DEVICE] * self._output_count, self._stream, timed=launches)
        return launches

    def run(self) -> float:
        """The microseconds that its kernels took. A timer may be too coarse for a tiny one."""
        return max(sum(launch.duration_us for launch in self.launches()), 1)


def _operations(graph: Graph) -> int:
    def shapes(names: Sequence[str]) -> list[list[int]]:
        return [_shape(graph.types[name]) for name in names if name]

    return sum(count_operations(node.op_type, shapes(node.inputs), shapes(node.outputs)) for node in graph.nodes)


def _shape(known: ValueType) -> list[int]:
    return [size for size in known.shape or () if isinstance(size, int)]


def _bytes(known: ValueType) -> int:
    return math.prod(_shape(known)) * np.dtype(known.dtype).itemsize


def _values(name: str, known: ValueType) -> Array:
    """Not zeros, which take less power, and so run at a higher clock."""
    random, dtype = np.random.default_rng(list(name.encode())), np.dtype(known.dtype)
    if limit := _INDICES.fullmatch(name):
        return random.integers(0, int(limit[1]), _shape(known)).astype(dtype)
    sample = random.uniform(-1, 1, _NOISE_LENGTH)
    return np.resize((sample if dtype.kind == "f" else (127 * sample).astype(np.int8)).astype(dtype), _shape(known))
