"""Offers the nodes to the providers, in the user's order."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rocm_ep._graph.model import Graph

CPU = "CPUExecutionProvider"
_REASONS_SHOWN = 5

# For each node: None if the provider takes it, else why not.
Capability = Callable[[Graph], Sequence[str | None]]


@dataclass(frozen=True)
class Choice:
    provider: str
    reason: str | None = None  # why the providers before it declined
    alone: bool = False  # the node is a partition already, and joins no other


def assign(
    graph: Graph, providers: Mapping[str, Capability], compiled: Mapping[int, str] | None = None
) -> tuple[Choice, ...]:
    """A choice for each node. The CPU gets what the others decline.

    `compiled` gives, by position, the provider of each node that stands for a compiled partition.
    """
    chosen = {position: Choice(name, alone=True) for position, name in (compiled or {}).items()}
    refusals: list[list[str]] = [[] for _ in graph.nodes]
    for name, capability in providers.items():
        if len(chosen) == len(graph.nodes):
            break
        for position, reason in enumerate(capability(graph)):
            if position in chosen:
                continue
            if reason is None:
                chosen[position] = Choice(name, "; ".join(refusals[position]) or None)
            else:
                refusals[position].append(f"{name}: {reason}")
    return tuple(
        chosen.get(position) or Choice(CPU, "; ".join(reasons) or None) for position, reasons in enumerate(refusals)
    )


def describe_fallback(graph: Graph, choices: Sequence[Choice]) -> str:
    """Which nodes were declined, and why. Empty if none was."""
    declined = Counter(
        (node.op_type, choice.reason)
        for node, choice in zip(graph.nodes, choices, strict=True)
        if choice.provider == CPU and choice.reason
    )
    lines = [f"  {count} x {op_type}: {reason}" for (op_type, reason), count in declined.most_common(_REASONS_SHOWN)]
    if len(declined) > _REASONS_SHOWN:
        lines.append(f"  and {len(declined) - _REASONS_SHOWN} more kinds")
    return "\n".join([f"{declined.total()} of {len(graph.nodes)} nodes were declined:", *lines]) if declined else ""
