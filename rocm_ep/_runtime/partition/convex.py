"""Groups the nodes of a graph by owner, so that the groups can run one after another."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence


def convex_groups(needs: Sequence[Collection[int]], owners: Sequence[Hashable]) -> list[list[int]]:
    """Groups in an order in which they can run. No two of one owner can be joined without a cycle.

    Nodes are numbered in topological order, and node `i` reads from the nodes `needs[i]`.
    With two owners, no grouping has fewer groups.
    """
    users: list[list[int]] = [[] for _ in needs]
    for node, needed in enumerate(needs):
        for source in needed:
            users[source].append(node)
    starters = dict.fromkeys(owner for owner, needed in zip(owners, needs, strict=True) if not needed)
    groups = min((_take_turns(needs, users, owners, first) for first in starters), key=len, default=[])
    while (joined := _join_two(groups, needs, owners)) is not None:
        groups = joined
    return [sorted(group) for group in groups]


def _take_turns(
    needs: Sequence[Collection[int]], users: Sequence[Sequence[int]], owners: Sequence[Hashable], owner: Hashable
) -> list[list[int]]:
    """Each owner in its turn runs all that it can. The one that has waited longest goes next."""
    waiting = [len(needed) for needed in needs]
    ready: defaultdict[Hashable, list[int]] = defaultdict(list)
    for node, count in enumerate(waiting):
        if not count:
            ready[owners[node]].append(node)
    groups = []
    while ready:
        group = ready[owner]
        for node in group:  # which grows meanwhile
            for user in users[node]:
                waiting[user] -= 1
                if not waiting[user]:
                    ready[owners[user]].append(user)
        groups.append(ready.pop(owner))
        owner = next(iter(ready), None)
    return groups


def _join_two(
    groups: list[list[int]], needs: Sequence[Collection[int]], owners: Sequence[Hashable]
) -> list[list[int]] | None:
    """`groups` with two of one owner joined, if there are two with no third on a path between them."""
    group_of = {node: number for number, group in enumerate(groups) for node in group}
    # Sets of groups are bit masks.
    ancestors: list[int] = []
    earlier: defaultdict[Hashable, int] = defaultdict(int)
    for late, group in enumerate(groups):
        direct = indirect = 0
        for source in {group_of[source] for node in group for source in needs[node]} - {late}:
            direct |= 1 << source
            indirect |= ancestors[source]
        ancestors.append(direct | indirect)
        if joinable := earlier[owners[group[0]]] & ~indirect:
            early = joinable.bit_length() - 1
            between = range(early + 1, late)
            before = [groups[number] for number in between if ancestors[late] >> number & 1]
            after = [groups[number] for number in between if not ancestors[late] >> number & 1]
            return [*groups[:early], *before, groups[early] + group, *after, *groups[late + 1 :]]
        earlier[owners[group[0]]] |= 1 << late
    return None
