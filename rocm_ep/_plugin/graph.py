"""Builds a Graph from what providers/onnxruntime/graph_writer.cpp says of one of ONNX Runtime's.

Its constants may be views of ONNX Runtime's memory, so they must not outlive the question.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rocm_ep._graph.model import STRING_TENSOR, Graph, Node, ValueType, meaningful_dim
from rocm_ep._graph.order import reads
from rocm_ep._plan.element_types import DTYPES
from rocm_ep._plugin.tensors import Description, QuestionTensors

UNREADABLE = ValueType(None, None, "unreadable")  # an attribute or weight that ONNX Runtime does not give out

_UNKNOWN = ValueType(None, None)
_STRING = 8
# ONNX's names, where they are not NumPy's without the underscore.
_ONNX_NAMES = {"float32": "float", "float64": "double", "float4_e2m1fn": "float4e2m1", "float8_e8m0fnu": "float8e8m0"}


def read_graph(description: Description, tensors: QuestionTensors) -> Graph:
    values, opsets = description["values"], description["opsets"]
    stored = {
        name: tensors.read(item["type"] | item["constant"]) for name, item in values.items() if item.get("constant")
    }
    constants = {name: array for name, array in stored.items() if array is not None}
    types = {name: _read_type(value["type"]) for name, value in values.items()}
    types |= {
        name: UNREADABLE if array is None else _tensor_type(array.dtype, array.shape) for name, array in stored.items()
    }
    nodes = tuple(_read_node(node, index, opsets, tensors) for index, node in enumerate(description["nodes"]))
    inputs = tuple(name for name in description["inputs"] if name not in constants)
    return Graph(nodes, inputs, tuple(description["outputs"]), constants, types)


def with_outer_values(graph: Graph) -> Graph:
    """A body as a graph of its own: what it reads from outside becomes its inputs."""
    known = {"", *graph.constants, *(name for node in graph.nodes for name in node.outputs)}
    outer = (name for node in graph.nodes for name in reads(node) if name not in known)
    return replace(graph, inputs=tuple(dict.fromkeys((*graph.inputs, *outer))))


def _read_node(node: Description, index: int, opsets: Mapping[str, int], tensors: QuestionTensors) -> Node:
    domain = "" if node["domain"] == "ai.onnx" else node["domain"]
    return Node(
        node["name"],
        node["op_type"],
        domain,
        opsets.get(domain, 1),
        tuple(node["inputs"]),
        tuple(node["outputs"]),
        {name: _read_attribute(kind, value, tensors) for name, (kind, value) in node["attributes"].items()},
        tuple(sorted(node["captures"])),  # they come from a hash table, and the cache's key must not vary
        index,
    )


def _read_attribute(kind: str, value: Any, tensors: QuestionTensors) -> Any:
    if value is None:
        return UNREADABLE
    match kind:
        case "graph":
            return read_graph(value, tensors)
        case "tensor":
            return tensors.read(value)
        case "string":
            return value
        case "strings":
            items = value.split("\0")[:-1]
        case "float" | "floats":
            items = np.array(value, np.uint32).view(np.float32).tolist()
        case _:
            items = value
    if not kind.endswith("s"):
        return items[0]
    if items or kind == "ints":
        return tuple(items)
    from onnx import AttributeProto

    from rocm_ep._graph.read import EmptyList

    empty = EmptyList()
    empty.attribute_type = AttributeProto.FLOATS if kind == "floats" else AttributeProto.STRINGS
    return empty


def _read_type(description: Description) -> ValueType:
    for kind in ("seq", "optional"):
        if kind in description:
            inner = _read_type(description[kind]).description
            return ValueType(None, None, inner and f"{kind}({inner})")
    sizes = description.get("shape")
    shape = None if sizes is None else tuple(map(meaningful_dim, sizes))
    element_type = description.get("element_type", 0)
    if element_type == _STRING:
        return ValueType(None, shape, STRING_TENSOR)
    try:
        return _tensor_type(DTYPES[element_type], shape)
    except KeyError:
        return _UNKNOWN


def _tensor_type(dtype: np.dtype[Any], shape: tuple[int | str | None, ...] | None) -> ValueType:
    return ValueType(dtype, shape, f"tensor({_ONNX_NAMES.get(dtype.name, dtype.name.replace('_', ''))})")
