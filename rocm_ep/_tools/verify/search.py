"""Narrows a difference down. Each question costs a compile, so it asks few."""

import bisect
from collections.abc import Callable, Sequence

# Whether these nodes, given the CPU's values, differ from the CPU.
Differs = Callable[[Sequence[int]], bool]

_MOST_NODES_TRIED_ONE_BY_ONE = 12


def first_differing(nodes: Sequence[int], differs: Differs) -> list[int]:
    """A start of `nodes` that differs, and does not without its last node. All of `nodes` must differ."""
    last = bisect.bisect_left(range(len(nodes) - 1), True, key=lambda end: differs(nodes[: end + 1]))
    return list(nodes[: last + 1])


def fewest_differing(nodes: Sequence[int], differs: Differs) -> list[int]:
    """As few of `nodes` as still differ, the last among them. A fault may show only where several nodes fuse."""
    count = 1
    while count < len(nodes) and not differs(nodes[-count:]):
        count *= 2
    candidates = range(count // 2 + 1, min(count, len(nodes)))
    count = candidates.start + bisect.bisect_left(candidates, True, key=lambda length: differs(nodes[-length:]))
    kept = list(nodes[-count:])
    for node in kept[1:-1] if count <= _MOST_NODES_TRIED_ONE_BY_ONE else ():
        if differs(fewer := [other for other in kept if other != node]):
            kept = fewer
    return kept
