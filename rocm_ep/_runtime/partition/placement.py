"""Says where each node of the model's file went."""

from collections.abc import Sequence
from dataclasses import dataclass

from rocm_ep._graph.model import Graph
from rocm_ep._graph.order import reads
from rocm_ep._runtime.partition.assignment import Choice


@dataclass(frozen=True)
class Placement:
    node: str  # its name in the model, which may be empty
    op_type: str
    provider: str
    reason: str | None  # why the providers before this one declined it; None if there was none


def place(
    file_nodes: Sequence[tuple[str, str, tuple[str, ...]]], graph: Graph, choices: Sequence[Choice], first_provider: str
) -> tuple[Placement, ...]:
    """A node that was inlined goes by its first declined part, and a Constant by its first reader.

    A node that never runs counts as the first provider's.
    """
    by_index: dict[int, Choice] = {}
    readers: dict[str, str] = {}
    for node, choice in zip(graph.nodes, choices, strict=True):
        if node.index not in by_index or (choice.reason and not by_index[node.index].reason):
            by_index[node.index] = choice
        for name in reads(node):
            readers.setdefault(name, choice.provider)

    placements = []
    for index, (name, op_type, outputs) in enumerate(file_nodes):
        choice = by_index.get(index) or Choice(next((readers[o] for o in outputs if o in readers), first_provider))
        reason = choice.reason
        if choice.provider != first_provider and not reason:
            reason = f"it goes with the nodes that {choice.provider} runs"
        placements.append(Placement(name, op_type, choice.provider, reason))
    return tuple(placements)
