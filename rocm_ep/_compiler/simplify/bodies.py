"""Takes the rewrites into the subgraphs of If, Loop, Scan and the like."""

from collections.abc import Callable
from dataclasses import replace

from rocm_ep._graph.model import Graph, Node
from rocm_ep._graph.order import free_names
from rocm_ep._graph.splice import map_subgraphs, subgraphs


def with_bodies_rewritten(graph: Graph, rewrite: Callable[[Graph], Graph]) -> Graph:
    """While a body is rewritten, the constants that it captures count as its own."""

    def rewritten(body: Graph) -> Graph:
        captured = free_names(body)
        lent = {name: graph.constants[name] for name in captured if name in graph.constants}
        types = {name: graph.types[name] for name in captured if name in graph.types}
        result = rewrite(replace(body, constants={**body.constants, **lent}, types={**types, **body.types}))
        # Captured again, a weight that both branches use stays one tensor.
        own = {name: array for name, array in result.constants.items() if array is not lent.get(name)}
        return replace(result, constants=own, types=body.types)

    def entered(node: Node) -> Node:
        if (changed := map_subgraphs(node, rewritten)) is node:
            return node
        captures = dict.fromkeys(name for body in subgraphs(changed) for name in free_names(body))
        return replace(changed, captures=tuple(captures))

    return replace(graph, nodes=tuple(map(entered, graph.nodes)))
