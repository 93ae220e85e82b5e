"""Removes Identity nodes, and nodes that repeat an earlier one."""

from collections.abc import Hashable
from dataclasses import replace

from rocm_ep._compiler.simplify.editor import Editor, is_a, like
from rocm_ep._graph.model import Graph, Node
from rocm_ep._graph.operation import operation_of

_LARGEST_COMPARED_CONSTANT = 256  # bytes


def merge_duplicates(graph: Graph) -> Graph:
    # Subgraphs name what they capture, so those names must stay.
    pinned = {*graph.outputs, *(name for node in graph.nodes for name in node.captures)}
    first_constant: dict[Hashable, str] = {}
    same_as = {
        name: first_constant.setdefault((array.dtype, array.shape, array.tobytes()), name)
        for name, array in graph.constants.items()
        if array.nbytes <= _LARGEST_COMPARED_CONSTANT
    }
    first_node: dict[Hashable, Node] = {}
    nodes = []
    for node in graph.nodes:
        if (inputs := tuple(same_as.get(name, name) for name in node.inputs)) != node.inputs:
            node = replace(node, inputs=inputs)
        operation = operation_of(node)
        earlier = node if operation is None else first_node.setdefault((operation, inputs), node)
        if earlier is node and not is_a(node, "Identity"):
            nodes.append(node)
            continue
        for name, source in zip(node.outputs, node.inputs if is_a(node, "Identity") else earlier.outputs, strict=True):
            if name:
                same_as[name] = source
            if name in pinned:
                nodes.append(like(node, "Identity", (source,), outputs=(name,), domain=""))
    return Editor(replace(graph, nodes=tuple(nodes))).finish()
