"""Looking for patterns in a graph, and replacing them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rocm_ep._graph.model import Array, Graph, Node


class Editor:
    """Questions are answered about the graph as it was. A rule replaces the node that ends its pattern, and
    `finish` drops whatever is then unused, so a value that something else needs survives."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.readers: dict[str, list[Node]] = defaultdict(list)
        self._producers = {name: node for node in graph.nodes for name in node.outputs}
        self._replacements: dict[int, tuple[Node, ...]] = {}
        self._constants = dict(graph.constants)
        for node in graph.nodes:
            for name in dict.fromkeys(node.inputs + node.captures):
                self.readers[name].append(node)
        # A subgraph also has the names that it captures.
        self._names = {*graph.inputs, *graph.outputs, *graph.constants, *self._producers, *self.readers}

    @property
    def has_changes(self) -> bool:
        return bool(self._replacements)

    def producer(self, name: str, op_type: str) -> Node | None:
        node = self._producers.get(name)
        return node if node is not None and is_a(node, op_type) else None

    def reduction(self, name: str, op_type: str) -> tuple[str, tuple[int, ...]] | None:
        """What `name` reduces with its axes kept, and over which axes."""
        node = self.producer(name, op_type)
        if node is None or not node.attributes.get("keepdims", 1):
            return None
        axes = self.constant(node.inputs[1]) if len(node.inputs) > 1 else node.attributes.get("axes")
        return None if axes is None or len(axes) == 0 else (node.inputs[0], tuple(map(int, axes)))

    def sole_reader(self, name: str) -> Node | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.graph.outputs else None

    def constant(self, name: str) -> Array | None:
        return self._constants.get(name)

    def number(self, name: str, beside: str) -> float | None:
        """The value of a constant with one element, if broadcasting it cannot raise the rank of `beside`."""
        array, other = self.constant(name), self.graph.types.get(beside)
        rank = len(other.shape or ()) if other else 0
        return float(array.reshape(())) if array is not None and array.size == 1 and array.ndim <= rank else None

    def is_near(self, name: str, beside: str, value: float) -> bool:
        """Whether a constant is `value`, to the precision of its type."""
        number = self.number(name, beside)
        return number is not None and math.isclose(number, value, rel_tol=_PRECISION[self._constants[name].itemsize])

    def new_name(self, stem: str) -> str:
        while stem in self._names:
            stem += "'"
        self._names.add(stem)
        return stem

    def new_constant(self, stem: str, array: Array) -> str:
        name = self.new_name(stem)
        self._constants[name] = array
        return name

    def is_replaced(self, node: Node) -> bool:
        return id(node) in self._replacements

    def replace(self, old: Node, *new: Node) -> None:
        self._replacements[id(old)] = new

    def finish(self) -> Graph:
        needed = set(self.graph.outputs)
        kept = []
        for node in reversed([new for old in self.graph.nodes for new in self._replacements.get(id(old), (old,))]):
            if not needed.isdisjoint(filter(None, node.outputs)):
                needed.update(node.inputs + node.captures)
                kept.append(node)
        constants = {name: array for name, array in self._constants.items() if name in needed}
        return replace(self.graph, nodes=tuple(reversed(kept)), constants=constants, digest="")


_PRECISION = {1: 0.0, 2: 2.0**-10, 4: 2.0**-22, 8: 2.0**-50}


def is_a(node: Node, op_type: str) -> bool:
    return node.op_type == op_type and node.domain == ""


def either_way(node: Node) -> Iterator[tuple[str, str]]:
    """The two operands of a commutative operator, in both orders."""
    first, second = node.inputs
    yield first, second
    yield second, first


def like(node: Node, op_type: str, inputs: tuple[str, ...], **changes: Any) -> Node:
    """A new node that takes the name and, unless they are changed, the outputs of `node`."""
    return replace(node, **{"op_type": op_type, "inputs": inputs, "attributes": {}, "index": -1, **changes})
