"""Checks a graph's wiring, and puts its nodes in an order in which they can run."""

import heapq
from collections.abc import Collection, Iterable, Sequence

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.model import Graph, Node


def reads(node: Node) -> Iterable[str]:
    """Every value that the node needs, its subgraphs' too."""
    return filter(None, node.inputs + node.captures)


def describe_node(node: Node) -> str:
    return f"{node.op_type} node {node.name!r}" if node.name else f"{node.op_type} node #{node.index}"


def free_names(graph: Graph) -> tuple[str, ...]:
    """The values that the graph reads and does not define."""
    defined = {*graph.inputs, *graph.constants, *(name for node in graph.nodes for name in node.outputs)}
    read = [*(name for node in graph.nodes for name in reads(node)), *graph.outputs]
    return tuple(dict.fromkeys(name for name in read if name not in defined))


def sort_nodes(nodes: Sequence[Node], given: Collection[str]) -> tuple[Node, ...]:
    """A topological order, which is the present one if that is valid. `given` are the inputs and constants."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if name in producers or name in given:
                raise ModelError(
                    f"The model defines {name!r} twice, the second time at {describe_node(node)}. "
                    "Give each value a name of its own, or export the model again."
                )
            producers[name] = position
    if all(producers.get(name, -1) < position for position, node in enumerate(nodes) for name in reads(node)):
        return tuple(nodes)

    consumers: list[list[int]] = [[] for _ in nodes]
    waiting = [0] * len(nodes)
    for position, node in enumerate(nodes):
        for name in reads(node):
            if name in producers:
                consumers[producers[name]].append(position)
                waiting[position] += 1
    ready = [position for position, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        position = heapq.heappop(ready)
        ordered.append(nodes[position])
        for consumer in consumers[position]:
            waiting[consumer] -= 1
            if not waiting[consumer]:
                heapq.heappush(ready, consumer)
    if len(ordered) == len(nodes):
        return tuple(ordered)

    # A node that still waits may only follow the cycle. Walking back from it ends on the cycle.
    position = next(position for position, count in enumerate(waiting) if count)
    seen = set()
    while position not in seen:
        seen.add(position)
        position = next(p for name in reads(nodes[position]) if (p := producers.get(name, -1)) >= 0 and waiting[p])
    raise ModelError(
        f"The model has a cycle: {describe_node(nodes[position])} depends on its own output. "
        "ONNX graphs repeat work only through Loop and Scan: export the model again."
    )
