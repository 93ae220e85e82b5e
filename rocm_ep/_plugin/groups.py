"""Groups the nodes that the compiler takes into partitions that ONNX Runtime can fuse."""

from collections.abc import Collection, Sequence

from rocm_ep._graph.model import Graph, Node
from rocm_ep._graph.order import reads
from rocm_ep._graph.splice import all_nodes, subgraphs
from rocm_ep._plugin.graph import UNREADABLE
from rocm_ep._plugin.names import PLUGIN_NAMES
from rocm_ep._plugin.tensors import PACKED_TYPES
from rocm_ep._runtime.partition.convex import convex_groups

Reasons = list[str | None]

# These can be the model's inputs and outputs, but ONNX Runtime's nodes that copy to and from the CPU refuse them.
_UNCOPIED_TYPES = PACKED_TYPES | {"float8_e8m0fnu"}


def find_groups(graph: Graph, answers: Sequence[str | None]) -> tuple[list[list[int]], Reasons]:
    """The positions of each partition's nodes, and for each node the reason why it is in none, or None."""
    reasons = list(answers)
    for position, node in enumerate(graph.nodes):
        reasons[position] = find_obstacle(node) or reasons[position]

    producers = {name: position for position, node in enumerate(graph.nodes) for name in node.outputs if name}
    needs = [{producers[name] for name in reads(node) if name in producers} for node in graph.nodes]
    while True:
        groups = _with_weights_at_their_use(graph, needs, convex_groups(needs, [not r for r in reasons]), reasons)
        declined = (node for node, reason in zip(graph.nodes, reasons, strict=True) if reason)
        on_cpu = {name for node in declined for name in (*reads(node), *node.outputs)}
        refusals = {
            position: reason for group in groups for position, reason in _edge_refusals(graph, group, on_cpu).items()
        }
        if not refusals:
            return groups, reasons
        reasons = [refusals.get(position, reason) for position, reason in enumerate(reasons)]


def find_obstacle(node: Node) -> str | None:
    """Why the plugin cannot take a node, whatever the compiler says."""
    parts = (node, *(inner for body in subgraphs(node) for inner in all_nodes(body)))
    if any(part.domain in PLUGIN_NAMES.values() for part in parts[1:]):
        return "it runs on the CPU, and parts of its bodies on the GPU"
    needed = (part for part in parts if (part.domain, part.op_type) != ("", "Optional"))  # its type attribute is not
    if any(value is UNREADABLE for part in needed for value in part.attributes.values()):
        return "ONNX Runtime does not give a plugin one of its attributes"
    return None


def _with_weights_at_their_use(
    graph: Graph, needs: Sequence[Collection[int]], groups: list[list[int]], reasons: Reasons
) -> list[list[int]]:
    """Our groups. A weight that is, say, dequantised first must not cross on every run, and stop being constant."""
    home = {position: number for number, group in enumerate(groups) for position in group}
    users: list[list[int]] = [[] for _ in needs]
    fixed, movable = set(graph.constants), []
    for position, node in enumerate(graph.nodes):
        for source in needs[position]:
            users[source].append(position)
        if not reasons[position] and fixed.issuperset(reads(node)):
            fixed.update(node.outputs)
            movable.append(position)
    for position in reversed(movable):
        first = min(users[position], key=home.__getitem__, default=position)
        if not reasons[first]:
            home[position] = home[first]
    members: dict[int, list[int]] = {}
    for position, reason in enumerate(reasons):
        if not reason:
            members.setdefault(home[position], []).append(position)
    return list(members.values())


def _edge_refusals(graph: Graph, group: Sequence[int], on_cpu: Collection[str]) -> dict[int, str]:
    """The nodes that touch a value which cannot enter or leave the partition."""
    members = set(group)
    made = {name for position in group for name in graph.nodes[position].outputs if name}
    others = (node for position, node in enumerate(graph.nodes) if position not in members)
    leaving = made & {*graph.outputs, *(name for node in others for name in reads(node))}
    if not leaving:
        return dict.fromkeys(group, "no output of the model needs it")
    refusals = {}
    for position in group:
        node = graph.nodes[position]
        entering = (name for name in reads(node) if name not in made and name not in graph.constants)
        for name in (*entering, *leaving.intersection(node.outputs)):
            dtype = graph.types[name].dtype
            if dtype is None or (dtype.name in _UNCOPIED_TYPES and name in on_cpu):
                refusals[position] = (
                    f"a {graph.types[name].description} cannot pass between ONNX Runtime and the plugin"
                )
    return refusals
