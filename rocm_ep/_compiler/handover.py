"""Most models run wholly on the GPU. Lowering one proves that, and the compile that follows takes the result over."""

import contextlib

from rocm_ep._compiler.lowering.capability import is_declared, reasons_to_decline
from rocm_ep._compiler.lowering.lower import lower
from rocm_ep._compiler.primitives.dataflow import Dataflow
from rocm_ep._compiler.simplify import simplify
from rocm_ep._graph.model import Graph

_latest: dict[str, tuple[Graph, list[Dataflow]]] = {}  # by digest


def answer_capability(graph: Graph, *, is_borrowed: bool) -> tuple[str | None, ...]:
    """Nothing is kept of a graph that `is_borrowed`, since its constants may be freed before the compile."""
    _latest.clear()
    with contextlib.suppress(Exception):  # going node by node finds the one to blame
        if graph.digest and is_declared(graph):
            simplified = simplify(graph)
            lowered = lower(simplified, optimistic=True)
            if not is_borrowed:
                _latest[graph.digest] = simplified, lowered
            return (None,) * len(graph.nodes)
    return reasons_to_decline(graph)


def take_over(graph: Graph) -> tuple[Graph, list[Dataflow] | None]:
    """The simplified graph, and its optimistic lowering if that is at hand. Each serves one compile."""
    return _latest.pop(graph.digest, None) or (simplify(graph), None)
