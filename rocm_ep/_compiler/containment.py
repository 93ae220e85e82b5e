"""Keeps each sequence and optional within one partition, since only tensors can enter or leave a plan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rocm_ep._graph.model import Graph
from rocm_ep._graph.order import describe_node, reads
from rocm_ep._graph.splice import subgraphs


@dataclass(frozen=True)
class _Family:
    """Nodes that pass sequences or optionals to each other, and so must run together."""

    positions: list[int]
    values: list[str]


def keep_containers_inside(graph: Graph, answers: Sequence[str | None]) -> tuple[str | None, ...]:
    """`answers` has a reason for each node that is declined. This adds one for each that must go with those."""
    reasons, families = list(answers), list(_families(graph))
    while families:
        awaited = _declined_ancestors(graph, reasons)
        obstacles = [_obstacle(graph, family, reasons, awaited) for family in families]
        if not any(obstacles):
            break
        for family, obstacle in zip(families, obstacles, strict=True):
            for position in family.positions:
                reasons[position] = reasons[position] or obstacle
        families = [family for family, obstacle in zip(families, obstacles, strict=True) if not obstacle]
    return tuple(reasons)


def _families(graph: Graph) -> Iterator[_Family]:
    containers = {name for name, known in graph.types.items() if known.is_container}
    users = defaultdict[str, list[int]](list)
    for position, node in enumerate(graph.nodes if containers else ()):
        for name in filter(containers.__contains__, (*reads(node), *node.outputs)):
            users[name].append(position)
    while users:
        values, positions = [next(iter(users))], set[int]()
        for name in values:  # which grows meanwhile
            for position in set(users.pop(name, ())) - positions:
                positions.add(position)
                node = graph.nodes[position]
                values += filter(users.__contains__, (*reads(node), *node.outputs))
        yield _Family(sorted(positions), list(dict.fromkeys(values)))


def _declined_ancestors(graph: Graph, reasons: Sequence[str | None]) -> list[int | None]:
    """For each node, a bit for each declined node that it waits for.

    None for one that makes a container of constants, since a host puts such a node wherever it is read.
    """
    awaited: list[int | None] = []
    behind, fixed = dict[str, int](), set(graph.constants)
    for position, node in enumerate(graph.nodes):
        bits = 0
        for name in reads(node):
            bits |= behind.get(name, 0)
        behind |= dict.fromkeys(node.outputs, bits | bool(reasons[position]) << position)
        makes_containers = all(name in graph.types and graph.types[name].is_container for name in node.outputs)
        if is_fixed := makes_containers and fixed.issuperset(reads(node)) and not any(subgraphs(node)):
            fixed.update(node.outputs)
        awaited.append(None if is_fixed else bits)
    return awaited


def _obstacle(
    graph: Graph, family: _Family, reasons: Sequence[str | None], awaited: Sequence[int | None]
) -> str | None:
    made = {name for position in family.positions for name in graph.nodes[position].outputs}
    for name in family.values:
        if name not in made or name in graph.outputs:
            way = "leave" if name in made else "enter"
            return f"the {graph.types[name].description} {name!r} would have to {way} the GPU, and only tensors can"
    for position in family.positions:
        if reasons[position]:
            return f"it shares a sequence or an optional with {describe_node(graph.nodes[position])}, which is declined"
    # A host runs each node as early as it can, so nodes that wait for the same ones come into the same partition.
    if len({awaited[position] for position in family.positions} - {None}) > 1:
        return "a declined node may run between the nodes that share its sequence or optional"
    return None
