"""A launch's label: the text by which a plan names the nodes whose work a kernel does."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from rocm_ep._graph.model import Node


class NodeName(NamedTuple):
    position: int  # Node.index
    op_type: str
    name: str
    subgraph: str = ""  # the way to the one that holds it, such as "3/then_branch/"

    def __str__(self) -> str:
        return self.name or f"#{self.subgraph}{self.position}"

    def way_into(self, attribute: str) -> str:
        """The `subgraph` of the nodes within one of its attributes."""
        return f"{self.subgraph}{self.position}/{attribute}/"


def name_node(node: Node, subgraph: str = "") -> NodeName:
    return NodeName(node.index, node.op_type, node.name, subgraph)


def write_label(names: Iterable[NodeName]) -> str:
    ordered = sorted(set(names), key=lambda name: (len(name.subgraph), name))
    items = [name if name.subgraph else name[:-1] for name in ordered]
    return json.dumps(items, separators=(",", ":")) if items else ""


def read_label(label: str) -> tuple[NodeName, ...]:
    """No nodes where the label is not one of ours: it may come from a file, or from another provider."""
    try:
        return tuple(NodeName(int(index), *map(str, texts)) for index, *texts in json.loads(label))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return ()
