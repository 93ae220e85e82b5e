"""Says which subgraphs a plan's variants enter. Where ranks depend on an If, each branch has variants of its own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rocm_ep._compiler.primitives.origins import Origin
from rocm_ep._graph.labels import NodeName, name_node, read_label
from rocm_ep._tools.explain.dry_run import PlannedLaunch
from rocm_ep._tools.explain.outline import Outline


def entered_subgraphs(origins: Iterable[Origin], outline: Outline, positions: Mapping[NodeName, int]) -> Iterator[int]:
    for origin in origins:
        if origin.bodies and (holder := positions.get(name_node(origin.node, origin.subgraph))) is not None:
            yield from (held for held in outline.held[holder] if outline.subgraphs[held].attribute in origin.bodies)
            for inner in origin.bodies.values():
                yield from entered_subgraphs(inner, outline, positions)


def merge_launches(
    variants: Sequence[tuple[Sequence[PlannedLaunch], set[int]]], outline: Outline, positions: Mapping[NodeName, int]
) -> list[PlannedLaunch]:
    """The first variant's launches, with the others' for the subgraphs that no earlier variant enters."""

    def nodes_of(launch: PlannedLaunch) -> list[int]:
        return sorted(positions[name] for name in read_label(launch.label) if name in positions)

    merged, seen = [(launch, nodes_of(launch)) for launch in variants[0][0]], set(variants[0][1])
    for launches, entered in variants[1:]:
        for launch in launches:
            nodes = nodes_of(launch)
            around = (outline.nodes[node].subgraph for node in nodes)
            if new := [subgraph for subgraph in around if subgraph is not None and subgraph not in seen]:
                holder = outline.subgraphs[new[0]].node
                beside = (place + 1 for place, (_, theirs) in enumerate(merged) if holder in theirs)
                merged.insert(max(beside, default=len(merged)), (launch, nodes))
        seen |= entered
    return [launch for launch, _ in merged]
