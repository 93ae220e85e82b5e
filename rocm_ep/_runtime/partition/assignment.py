"""Offers the nodes to the providers, in the user's order."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rocm_ep._compiler.containment import keep_containers_inside
from rocm_ep._graph.model import Graph

CPU = "CPUExecutionProvider"
_REASONS_SHOWN = 5


@dataclass(frozen=True)
class Assignment:
    provider: str
    reason: str | None = None  # why the providers before it declined
    alone: bool = False  # the node is a partition already, and joins no other


def assign(
    graph: Graph,
    providers: Mapping[str, Callable[[Graph], Sequence[str | None]]],
    compiled: Mapping[int, str] | None = None,
) -> tuple[Assignment, ...]:
    """Each provider gives, for each node, None if it takes it and else why not. The CPU gets what they decline.

    `compiled` gives, by position, the provider of each node that stands for a compiled partition.
    """
    chosen = {position: Assignment(name, alone=True) for position, name in (compiled or {}).items()}
    refusals: list[list[str]] = [[] for _ in graph.nodes]
    for name, ask in providers.items():
        if len(chosen) == len(graph.nodes):
            break
        # The provider's options, or a provider before it, may have taken a node that shares a sequence with others.
        answers = ["taken" if position in chosen else reason for position, reason in enumerate(ask(graph))]
        for position, reason in enumerate(keep_containers_inside(graph, answers)):
            if position in chosen:
                continue
            if reason is None:
                chosen[position] = Assignment(name, "; ".join(refusals[position]) or None)
            else:
                refusals[position].append(f"{name}: {reason}")
    return tuple(
        chosen.get(position) or Assignment(CPU, "; ".join(reasons) or None) for position, reasons in enumerate(refusals)
    )


def describe_fallback(graph: Graph, assignments: Sequence[Assignment]) -> str:
    """Which nodes were declined, and why. Empty if none was."""
    declined = Counter(
        (node.op_type, assignment.reason)
        for node, assignment in zip(graph.nodes, assignments, strict=True)
        if assignment.provider == CPU and assignment.reason
    )
    lines = [f"  {count} x {op_type}: {reason}" for (op_type, reason), count in declined.most_common(_REASONS_SHOWN)]
    if len(declined) > _REASONS_SHOWN:
        lines.append(f"  and {len(declined) - _REASONS_SHOWN} more kinds")
    return "\n".join([f"{declined.total()} of {len(graph.nodes)} nodes were declined:", *lines]) if declined else ""
