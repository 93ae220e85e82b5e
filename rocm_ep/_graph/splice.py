"""Puts the body of a function, or the source of a compiled partition, in place of the node that calls it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from rocm_ep._graph.model import Graph, Node


def splice(call: Node, body: Graph, prefix: str) -> Graph:
    """`body` on the values of `call`, with `prefix` before its own names. Its nodes take the index of `call`."""
    names = dict.fromkeys(body.inputs, "") | dict(zip(body.inputs, call.inputs, strict=False)) | {"": ""}
    copies = []
    for formal, actual in zip(body.outputs, call.outputs, strict=False):
        if actual and formal in names:
            copies.append(Node(call.name, "Identity", "", _default_opset(body), (names[formal],), (actual,)))
        elif actual:
            names[formal] = actual
    renamed = rename(body, lambda name: names.get(name, prefix + name))
    nodes = tuple(
        replace(node, name=f"{call.name}/{node.name}", index=call.index) for node in (*renamed.nodes, *copies)
    )
    return replace(renamed, nodes=nodes)


def rename(graph: Graph, new_name: Callable[[str], str]) -> Graph:
    def rename_all(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(new_name, names))

    nodes = tuple(
        replace(
            map_subgraphs(node, lambda subgraph: rename(subgraph, new_name)),
            inputs=rename_all(node.inputs),
            outputs=rename_all(node.outputs),
            captures=tuple(filter(None, rename_all(node.captures))),
        )
        for node in graph.nodes
    )
    constants = {new_name(name): array for name, array in graph.constants.items()}
    types = {new_name(name): value_type for name, value_type in graph.types.items()}
    return Graph(nodes, rename_all(graph.inputs), rename_all(graph.outputs), constants, types)


def subgraphs(node: Node) -> Iterator[Graph]:
    for value in node.attributes.values():
        if isinstance(value, Graph):
            yield value
        elif _is_graph_list(value):
            yield from value


def map_subgraphs(node: Node, change: Callable[[Graph], Graph]) -> Node:
    """`node` with its subgraphs changed, in the order of `subgraphs`."""
    changed = {
        name: change(value) if isinstance(value, Graph) else tuple(map(change, value))
        for name, value in node.attributes.items()
        if isinstance(value, Graph) or _is_graph_list(value)
    }
    return replace(node, attributes={**node.attributes, **changed}) if changed else node


def all_nodes(graph: Graph) -> Iterator[Node]:
    """The graph's nodes and those of its subgraphs."""
    for node in graph.nodes:
        yield node
        for subgraph in subgraphs(node):
            yield from all_nodes(subgraph)


def _is_graph_list(value: Any) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], Graph)


def _default_opset(body: Graph) -> int:
    return next((node.opset for node in body.nodes if not node.domain), 16)  # from 16 on, Identity takes every kind
