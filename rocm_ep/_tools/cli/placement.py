"""Where a model's nodes went, and why any were declined."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rocm_ep._tools.cli.output import say

if TYPE_CHECKING:
    from rocm_ep._runtime.partition.placement import Placement

_REASONS_SHOWN = 10


@dataclass(frozen=True)
class Fallback:
    op_type: str
    reason: str
    nodes: int


def count_nodes(placement: Sequence["Placement"]) -> dict[str, int]:
    """By provider."""
    return dict(Counter(item.provider for item in placement))


def find_fallbacks(placement: Sequence["Placement"]) -> list[Fallback]:
    """The commonest first."""
    reasons = Counter((item.op_type, item.reason) for item in placement if item.reason)
    return [Fallback(*key, count) for key, count in reasons.most_common()]


def print_placement(counts: Mapping[str, int], fallbacks: Sequence[Fallback]) -> None:
    say("Placement: " + ", ".join(f"{count} nodes on {name}" for name, count in counts.items()))
    for fallback in fallbacks[:_REASONS_SHOWN]:
        say(f"  {fallback.nodes} x {fallback.op_type}: {fallback.reason}")
    if len(fallbacks) > _REASONS_SHOWN:
        say(f"  and {len(fallbacks) - _REASONS_SHOWN} more reasons, which --json lists")
