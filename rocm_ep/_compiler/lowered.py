"""The stages that know no target: simplifying and lowering."""

from dataclasses import dataclass

from rocm_ep._base.errors import ModelError
from rocm_ep._compiler.lowering.lower import lower
from rocm_ep._compiler.primitives.dataflow import Dataflow
from rocm_ep._compiler.simplify import simplify
from rocm_ep._graph.model import Graph


@dataclass(frozen=True)
class Lowered:
    """It refers to the graph's constants, so they must outlive it."""

    digest: str  # of the graph before it was simplified
    graph: Graph  # simplified
    optimistic: tuple[Dataflow, ...]  # none where the shapes that the model declares contradict its operators

    def general(self) -> list[Dataflow]:
        """Lowered on request, since most models never need it."""
        return lower(self.graph, optimistic=False)


def lower_graph(graph: Graph) -> Lowered:
    simplified = simplify(graph)
    try:
        optimistic = tuple(lower(simplified, optimistic=True))
    except ModelError:  # a declared shape may be stale; if the model itself is wrong, the general variant says so
        optimistic = ()
    return Lowered(graph.digest, simplified, optimistic)
