"""Cuts a graph into a graph per partition."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from rocm_ep._graph.model import Graph, Node
from rocm_ep._graph.order import reads
from rocm_ep._graph.splice import subgraphs
from rocm_ep._runtime.partition.assignment import Assignment
from rocm_ep._runtime.partition.convex import convex_groups

RANDOM_OPERATORS = frozenset(
    {"Bernoulli", "Dropout", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)


@dataclass(frozen=True)
class Partition:
    provider: str
    graph: Graph  # its inputs and outputs are distinct, and a node of its own computes each output


def without_dead_nodes(graph: Graph) -> Graph:
    """`graph` with only the nodes and constants that its outputs need."""
    needed = set(graph.outputs)
    live = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            live.append(node)
            needed.update(reads(node))
    return _subgraph(graph, live[::-1], graph.inputs, graph.outputs)


def as_one_partition(graph: Graph) -> Graph:
    """`graph` with only the inputs that its nodes read and the outputs that they compute, as `split` would give it."""
    read = {name for node in graph.nodes for name in reads(node)}
    computed = {name for node in graph.nodes for name in node.outputs}
    inputs, outputs = filter(read.__contains__, graph.inputs), filter(computed.__contains__, graph.outputs)
    return _subgraph(graph, graph.nodes, tuple(inputs), tuple(dict.fromkeys(outputs)))


def split(graph: Graph, assignments: Sequence[Assignment]) -> tuple[Partition, ...]:
    """The partitions of a graph that has no dead nodes, in an order in which they can run."""
    nodes = graph.nodes
    owners: list[Hashable] = [
        position if assignment.alone else assignment.provider for position, assignment in enumerate(assignments)
    ]
    producers = {name: position for position, node in enumerate(nodes) for name in node.outputs if name}
    sources = [{producers[name] for name in reads(node) if name in producers} for node in nodes]

    # A weight that is, say, dequantised first must not cross on every run, and stop being constant. So such a node is
    # repeated in each partition of its owner that reads it, and has a place of its own only if someone else does.
    repeatable = _computed_from_constants(graph, producers, owners)
    repeats = [{s for s in needed if s in repeatable and owners[s] == owners[n]} for n, needed in enumerate(sources)]
    needs = [needed - repeated for needed, repeated in zip(sources, repeats, strict=True)]
    placed = sorted({producers[name] for name in graph.outputs if name in producers}.union(*needs))
    numbers = {position: number for number, position in enumerate(placed)}
    groups = convex_groups([[numbers[s] for s in needs[p]] for p in placed], [owners[p] for p in placed])

    partitions = []
    # By name, each one's place in the order, so that no partition goes through all of them.
    wanted = {name: place for place, name in enumerate(dict.fromkeys(graph.outputs))}
    given = {name: place for place, name in enumerate(graph.inputs)}
    for group in reversed(groups):
        own = [placed[number] for number in group]
        members = [nodes[position] for position in sorted(_closure(own, repeats))]
        defined = {name for node in members for name in node.outputs}
        read = dict.fromkeys(name for node in members for name in reads(node))
        crossing = [name for name in read if name in producers and name not in defined]
        inputs = (*sorted(filter(given.__contains__, read), key=given.__getitem__), *crossing)
        home = {name for position in own for name in nodes[position].outputs}
        outputs = tuple(sorted(filter(wanted.__contains__, home), key=wanted.__getitem__))
        partitions.append(Partition(assignments[own[0]].provider, _subgraph(graph, members, inputs, outputs)))
        for name in crossing:
            wanted.setdefault(name, len(wanted))
    return tuple(reversed(partitions))


def _computed_from_constants(graph: Graph, producers: Mapping[str, int], owners: Sequence[Hashable]) -> set[int]:
    found: set[int] = set()
    for position, node in enumerate(graph.nodes):
        variables = [producers.get(name, -1) for name in reads(node) if name not in graph.constants]
        if all(source in found and owners[source] == owners[position] for source in variables) and _is_pure(node):
            found.add(position)
    return found


def _is_pure(node: Node) -> bool:
    return not node.domain and node.op_type not in RANDOM_OPERATORS and not any(subgraphs(node))


def _closure(start: Iterable[int], sources: Sequence[Collection[int]]) -> set[int]:
    found = set(start)
    pending = list(found)
    while pending:
        new = [source for source in sources[pending.pop()] if source not in found]
        found.update(new)
        pending += new
    return found


def _subgraph(graph: Graph, nodes: Sequence[Node], inputs: tuple[str, ...], outputs: tuple[str, ...]) -> Graph:
    names = dict.fromkeys([*inputs, *outputs, *(name for node in nodes for name in (*reads(node), *node.outputs))])
    constants = {name: graph.constants[name] for name in names if name in graph.constants}
    types = {name: graph.types[name] for name in names if name in graph.types}
    return Graph(tuple(nodes), inputs, outputs, constants, types)
