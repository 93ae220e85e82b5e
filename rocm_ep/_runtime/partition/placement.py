"""Says where each node of the model's file went."""

from collections.abc import Sequence
from dataclasses import dataclass

from rocm_ep._graph.model import Graph
from rocm_ep._graph.order import reads
from rocm_ep._runtime.partition.assignment import Assignment


@dataclass(frozen=True)
class Placement:
    node: str  # its name in the model, which may be empty
    op_type: str
    provider: str
    reason: str | None  # why the providers before this one declined it; None if there was none


def place(
    file_nodes: Sequence[tuple[str, str, tuple[str, ...]]],
    graph: Graph,
    assignments: Sequence[Assignment],
    first_provider: str,
) -> tuple[Placement, ...]:
    """A node that was inlined goes by its first declined part, and a Constant by its first reader.

    A node that never runs counts as the first provider's.
    """
    by_index: dict[int, Assignment] = {}
    readers: dict[str, str] = {}
    for node, assignment in zip(graph.nodes, assignments, strict=True):
        if node.index not in by_index or (assignment.reason and not by_index[node.index].reason):
            by_index[node.index] = assignment
        for name in reads(node):
            readers.setdefault(name, assignment.provider)

    placements = []
    for index, (name, op_type, outputs) in enumerate(file_nodes):
        assignment = by_index.get(index) or Assignment(
            next((readers[o] for o in outputs if o in readers), first_provider)
        )
        reason = assignment.reason
        if assignment.provider != first_provider and not reason:
            reason = f"it goes with the nodes that {assignment.provider} runs"
        placements.append(Placement(name, op_type, assignment.provider, reason))
    return tuple(placements)
