"""Traces kernels back to the nodes whose work they do."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.expression import loads
from rocm_ep._compiler.primitives.tensor import Map, Tensor
from rocm_ep._graph.labels import write_label
from rocm_ep._graph.model import Node
from rocm_ep._graph.order import reads


@dataclass
class Origins:
    """A graph's nodes, in the order in which they were lowered, and what each gave."""

    _nodes: list[Node] = field(default_factory=list)
    _results: list[Sequence[Tensor]] = field(default_factory=list)
    _newest: list[int] = field(default_factory=list)  # the highest serial so far, which tells whose a tensor is
    _copies: dict[Tensor, int] = field(default_factory=dict)

    def add_node(self, node: Node, results: Iterable[Tensor | None]) -> None:
        self._nodes.append(node)
        self._results.append([tensor for tensor in results if isinstance(tensor, Tensor)])
        self._newest.append(max([*self._newest[-1:], *(tensor.serial for tensor in self._results[-1])], default=0))

    def add_copies(self, copies: Iterable[tuple[str, Tensor]]) -> None:
        """Tensors made after the last node, each of which holds a named value."""
        producers = {name: position for position, node in enumerate(self._nodes) for name in node.outputs}
        self._copies |= {tensor: producers[name] for name, tensor in copies if name in producers}

    def labels(self, written: Sequence[Iterable[Tensor]]) -> list[str]:
        """A label for each kernel, given the tensors that each computes."""
        own: defaultdict[int, set[int]] = defaultdict(set)
        for kernel, tensors in enumerate(written):
            for tensor in tensors:
                own[self._copies.get(tensor, bisect.bisect_left(self._newest, tensor.serial))].add(kernel)
        members: list[list[Node]] = [[] for _ in written]
        for position, kernels in sorted(self._with_fused_nodes(own).items()):
            for kernel in kernels:
                members[kernel] += self._nodes[position].stands_for or (self._nodes[position],)
        return [write_label(nodes) for nodes in members]

    def _with_fused_nodes(self, own: Mapping[int, set[int]]) -> dict[int, set[int]]:
        """A node that no kernel computes for its own sake is done by those of its readers."""
        found: dict[int, set[int]] = {}
        read_by: defaultdict[str, set[int]] = defaultdict(set)
        for position, node in reversed(list(enumerate(self._nodes))):
            if position in own:
                found[position] = own[position]
            elif any(map(_holds_data, self._results[position])):
                found[position] = {kernel for name in node.outputs for kernel in read_by.get(name, ())}
            for name in reads(node):
                read_by[name].update(found.get(position, ()))
        return found


def _holds_data(tensor: Tensor) -> bool:
    """Shapes and constants are settled before any kernel runs."""
    primitive = tensor.primitive
    return (not isinstance(primitive, Map) or bool(loads([primitive.value]))) and not is_constant(tensor)
