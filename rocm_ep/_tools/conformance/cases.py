"""The node cases of the installed onnx, as plain values that can be sent to another process."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

_ALWAYS_RANDOM = ("Bernoulli", "Multinomial", "Random")


@dataclass(frozen=True)
class ConformanceCase:
    name: str
    model: bytes
    operators: frozenset[str]
    data: tuple[tuple[list[Any], list[Any]], ...]  # inputs, and the outputs expected of them
    rtol: float
    atol: float
    is_random: bool = False  # its expected values came from NumPy's random stream, which ONNX does not specify

    @property
    def has_numpy_types(self) -> bool:
        """Whether its inputs and outputs are all tensors of NumPy's own numeric types."""
        graph = onnx.load_from_string(self.model).graph
        if not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
            return False
        values = (value for inputs, outputs in self.data for value in (*inputs, *outputs))
        return all(isinstance(v, np.ndarray) and v.dtype.isbuiltin != 2 and v.dtype.kind in "biufc" for v in values)


def load_cases() -> list[ConformanceCase]:
    """Takes some seconds, as onnx computes the expected values."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
        return sorted(map(_convert, collect_testcases(None)), key=lambda case: case.name)


def _convert(case: Any) -> ConformanceCase:
    graph = case.model.graph
    data = tuple((_plain(inputs), _plain(outputs)) for inputs, outputs in case.data_sets)
    feeds = dict(zip((value.name for value in graph.input), data[0][0], strict=False))
    nodes = list(_nodes(graph))
    return ConformanceCase(
        case.name,
        case.model.SerializeToString(),
        frozenset(node.op_type for node in nodes),
        data,
        case.rtol,
        case.atol,
        any(_draws_at_random(node, feeds) for node in nodes),
    )


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, dict) else np.asarray(value)


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            for subgraph in (attribute.g, *attribute.graphs):
                yield from _nodes(subgraph)


def _draws_at_random(node: onnx.NodeProto, feeds: Mapping[str, Any]) -> bool:
    if node.op_type == "Dropout" and len(node.input) == 3:
        ratio, training_mode = node.input[1:]
        return bool(feeds.get(training_mode, False) and feeds.get(ratio, 0.5))
    return node.op_type.startswith(_ALWAYS_RANDOM)
