"""Traces tensors and kernels back to the nodes whose work they do."""

import bisect
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from rocm_ep._compiler.primitives.build import is_constant, stored
from rocm_ep._compiler.primitives.containers import Value, tensors_in
from rocm_ep._compiler.primitives.tensor import Map, Tensor, next_serial
from rocm_ep._graph.labels import NodeName, name_node, write_label
from rocm_ep._graph.model import Graph, Node
from rocm_ep._graph.order import free_names, reads

# How many first inputs only steer the node. The host reads those, so they are no part of a body's kernels.
_STEERING_INPUTS = {"If": 1, "Loop": 2}
# A view hands on only so many of its readers. Else, along a chain of views, each kernel would name all those before it.
_MOST_INDIRECT_READERS = 64


@dataclass(eq=False)
class Origin:
    """A node of the model, at any depth."""

    node: Node
    parent: "Origin | None" = None  # the If, Loop or Scan that holds it
    subgraph: str = ""  # as in NodeName
    holds_data: bool = False  # not just shapes and constants, which are settled before any kernel runs
    bodies: dict[str, list["Origin"]] = field(default_factory=dict)  # by attribute, of the subgraphs that can run
    # A body may be lowered several times, and each time its work belongs to the same nodes.
    _inner: dict[str, list["Origin"]] = field(default_factory=dict, init=False)

    @property
    def names(self) -> list[NodeName]:
        """Of the nodes in the model's file that it stands for."""
        return [name_node(node, self.subgraph) for node in self.node.stands_for or (self.node,)]

    def note_results(self, results: Iterable[Value | None]) -> None:
        self.holds_data = any(_holds_data(tensor) for value in results for tensor in tensors_in(value))

    def inner(self, graph: Graph) -> list["Origin"] | None:
        """One for each node of `graph`, if that is one of this node's subgraphs."""
        attribute = next((name for name, value in self.node.attributes.items() if value is graph), None)
        if attribute is None:
            return None
        way = name_node(self.node, self.subgraph).way_into(attribute)
        if attribute in self.bodies:  # the lowering starts afresh, and may now take only this branch
            self.bodies.clear()
        if attribute not in self._inner:
            self._inner[attribute] = [Origin(node, self, way) for node in graph.nodes]
        self.bodies[attribute] = self._inner[attribute]
        return self.bodies[attribute]


class Origins:
    """Whose each tensor is. A tensor belongs to the node that was being worked on when it was made."""

    def __init__(self, outermost: Sequence[Origin] = ()) -> None:
        self.outermost = list(outermost)
        self._serials, self._owners = [-1], list[Origin | None]([None])

    @property
    def current(self) -> Origin | None:
        return self._owners[-1]

    def of(self, serial: int) -> Origin | None:
        return self._owners[bisect.bisect_right(self._serials, serial) - 1]

    def turn_to(self, origin: Origin | None) -> None:
        if origin is not self.current:
            self._serials.append(next_serial())
            self._owners.append(origin)

    @contextmanager
    def working_on(self, origin: Origin | None) -> Iterator[None]:
        outer = self.current
        self.turn_to(origin)
        try:
            yield
        except Exception:
            if origin and origin.parent:  # an If may try again with one branch
                origin.parent.bodies.clear()
            raise
        finally:
            self.turn_to(outer)

    def stored(self, tensor: Tensor, order: Sequence[int] | None = None) -> Tensor:
        """A copy in memory that belongs to the same node."""
        with self.working_on(self.of(tensor.serial) or self.current):
            return stored(tensor, order)

    def labels(self, computed: Sequence[Iterable[Tensor]]) -> list[str]:
        """A label for each kernel, given the tensors that each computes. It has an inner node's parents too."""
        own: defaultdict[Origin | None, set[int]] = defaultdict(set)
        for kernel, tensors in enumerate(computed):
            for tensor in tensors:
                own[self.of(tensor.serial)].add(kernel)
        names: list[list[NodeName]] = [[] for _ in computed]
        for origin, kernels in _attribute(self.outermost, own, defaultdict(set)):
            for kernel in kernels:
                names[kernel] += origin.names
        return list(map(write_label, names))


def _attribute(
    origins: Sequence[Origin], own: Mapping[Origin | None, set[int]], read_by: defaultdict[str, set[int]]
) -> list[tuple[Origin, set[int]]]:
    """The kernels of each node. One that no kernel computes for its own sake is done by those of its readers."""
    found = []
    for origin in reversed(origins):
        node, its_own = origin.node, own.get(origin, set())
        kernels = set(its_own)
        for attribute, inner in origin.bodies.items():
            graph, read_within = node.attributes[attribute], defaultdict[str, set[int]](set)
            # A Loop's body has one more output than the node, which comes first.
            for name, outer in zip(reversed(graph.outputs), reversed(node.outputs), strict=False):
                read_within[name] |= set() if its_own else read_by[outer]
            within = _attribute(inner, own, read_within)
            found += within
            for name in free_names(graph):
                read_by[name] |= read_within[name]
            kernels = kernels.union(*(theirs for _, theirs in within))
        if not kernels and origin.holds_data:
            kernels = {kernel for name in node.outputs for kernel in read_by[name]}
        found.append((origin, kernels))
        handed_on = its_own if origin.bodies or its_own else set(heapq.nsmallest(_MOST_INDIRECT_READERS, kernels))
        for name in node.inputs[_STEERING_INPUTS.get(node.op_type, 0) :] if origin.bodies else reads(node):
            if name:
                read_by[name] |= handed_on
    return found


def _holds_data(tensor: Tensor) -> bool:
    primitive = tensor.primitive
    return (not isinstance(primitive, Map) or bool(primitive.loads)) and not is_constant(tensor)
