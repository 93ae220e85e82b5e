"""The simplified graph as text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rocm_ep._graph.labels import NodeName, name_node
from rocm_ep._graph.model import Graph, Node

INDENT = "    "
_PLAIN_NAME = re.compile(r"[\w./:#\[\]]+", re.ASCII)
_MOST_ELEMENTS_SHOWN = 8


def quoted(name: str) -> str:
    """A model's names may hold anything, and must not pass for a line of their own."""
    return name if _PLAIN_NAME.fullmatch(name) else json.dumps(name)


def describe_nodes(names: Iterable[NodeName]) -> str:
    """Those that are in the model's file."""
    return ", ".join(f"{quoted(name.op_type)} {quoted(str(name))}" for name in names if name.position >= 0)


def describe_type(dtype: object, shape: Sequence[object]) -> str:
    return f"{dtype}[{', '.join(map(str, shape))}]"


def graph_lines(graph: Graph, subgraph: str = "") -> Iterator[str]:
    for name in graph.inputs:
        known = graph.types.get(name)
        sizes = ["..."] if known is None or known.shape is None else known.shape
        shape = ["?" if size is None else quoted(str(size)) for size in sizes]
        yield f"input {quoted(name)}: {describe_type(known.dtype if known else '?', shape)}"
    for name, array in graph.constants.items():
        yield f"constant {quoted(name)}: {_attribute(array)}"
    for node in graph.nodes:
        yield from _node_lines(node, subgraph)
    yield f"outputs {', '.join(map(quoted, graph.outputs))}"


def _node_lines(node: Node, subgraph: str) -> Iterator[str]:
    bodies = {name: value for name, value in node.attributes.items() if isinstance(value, Graph)}
    plain = (f"{quoted(name)}={_attribute(value)}" for name, value in node.attributes.items() if name not in bodies)
    call = f"{quoted(node.op_type)}({', '.join((*map(quoted, node.inputs), *plain))})"
    names = sorted(name_node(original, subgraph) for original in node.stands_for or (node,))
    yield f"{', '.join(map(quoted, node.outputs))} = {call}  # {describe_nodes(names) or 'added by a rewrite'}"
    for name, body in bodies.items():
        yield f"{INDENT}{quoted(name)}:"
        yield from (2 * INDENT + line for line in graph_lines(body, name_node(node, subgraph).way_into(name)))


def _attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        elements = f" {value.reshape(-1).tolist()!a}" if value.size <= _MOST_ELEMENTS_SHOWN else ""
        return describe_type(value.dtype, value.shape) + elements
    return f"[{', '.join(map(_attribute, value))}]" if isinstance(value, tuple) else ascii(value)
