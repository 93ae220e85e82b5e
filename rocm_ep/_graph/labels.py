"""A launch's label: the text by which a plan names the nodes whose work a kernel does."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from rocm_ep._graph.model import Node


class NodeName(NamedTuple):
    position: int  # Node.index
    op_type: str
    name: str

    def __str__(self) -> str:
        return self.name or f"#{self.position}"


def name_node(node: Node) -> NodeName:
    return NodeName(node.index, node.op_type, node.name)


def write_label(nodes: Iterable[Node]) -> str:
    return json.dumps(sorted(set(map(name_node, nodes))), separators=(",", ":"))


def read_label(label: str) -> tuple[NodeName, ...]:
    """No nodes where the label is not one of ours: it may come from a file, or from another provider."""
    try:
        return tuple(NodeName(int(index), str(op_type), str(name)) for index, op_type, name in json.loads(label))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return ()
