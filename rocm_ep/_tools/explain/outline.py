"""Lists a model's nodes at every depth, and finds them again by the names in a plan's labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rocm_ep._graph.labels import NodeName, name_node
from rocm_ep._graph.model import Graph, Node, ValueType
from rocm_ep._graph.order import reads
from rocm_ep._graph.splice import map_subgraphs, subgraphs
from rocm_ep._graph.value_types import UNKNOWN
from rocm_ep._runtime.partition import CPU
from rocm_ep._runtime.partition.split import without_dead_nodes
from rocm_ep._tools.explain.report import NodeReport, SubgraphReport, ValueReport


def report_value(name: str, known: ValueType) -> ValueReport:
    return ValueReport(name, str(known.dtype or known.description or "unknown"), known.shape)


def named_subgraphs(node: Node) -> Iterator[tuple[str, Graph]]:
    for attribute, value in node.attributes.items():
        yield from ((attribute, graph) for graph in subgraphs(replace(node, attributes={attribute: value})))


def with_distinct_indices(graph: Graph) -> Graph:
    """The nodes of an inlined function share their caller's index, so a label could not tell them apart."""
    nodes = (map_subgraphs(node, with_distinct_indices) for node in graph.nodes)
    return replace(graph, nodes=tuple(replace(node, index=index) for index, node in enumerate(nodes)))


class Outline:
    """The main graph's nodes come first, and each subgraph's after those of the graph around it."""

    def __init__(self, graph: Graph, providers: Sequence[str]) -> None:
        self.nodes: list[NodeReport] = []
        self.subgraphs: list[SubgraphReport] = []
        # For each of `subgraphs`: its graph with the outer constants too, and where its nodes are in `nodes`.
        self.graphs: list[Graph] = []
        self.members: list[dict[int, int]] = []  # by position in that graph
        self.held: list[list[int]] = []  # the subgraphs of each of `nodes`
        self._sources: list[tuple[Node, NodeName, Graph]] = []
        for node, provider in zip(graph.nodes, providers, strict=True):
            self._add_node(node, name_node(node), graph, provider, None)
        for position, (node, name, outer) in enumerate(self._sources):  # it grows meanwhile
            for attribute, inner in named_subgraphs(node):
                self._add_subgraph(position, attribute, _closed(inner, node, outer), name.way_into(attribute))

    def within(self, position: int) -> Iterator[int]:
        """A node, and all that it holds."""
        yield position
        for subgraph in self.held[position]:
            for member in self.members[subgraph].values():
                yield from self.within(member)

    def names(self, node: Node, position: int, way: str = "") -> Iterator[tuple[NodeName, int]]:
        """What labels call `node`, which is at `position`, and each node within it."""
        name = name_node(node, way)
        yield name, position
        for (attribute, graph), subgraph in zip(named_subgraphs(node), self.held[position], strict=True):
            for place, member in self.members[subgraph].items():
                yield from self.names(graph.nodes[place], member, name.way_into(attribute))

    def _add_node(self, node: Node, name: NodeName, graph: Graph, provider: str, subgraph: int | None) -> None:
        inputs = tuple(dict.fromkeys(value for value in reads(node) if value not in graph.constants))
        outputs = tuple(report_value(value, graph.types.get(value, UNKNOWN)) for value in node.outputs if value)
        captures = tuple(value for value in inputs if value not in node.inputs)
        report = NodeReport(str(name), node.op_type, provider, None, inputs, outputs)
        self.nodes.append(replace(report, is_named=bool(node.name), subgraph=subgraph, captures=captures))
        self.held.append([])
        self._sources.append((node, name, graph))

    def _add_subgraph(self, holder: int, attribute: str, graph: Graph, way: str) -> None:
        (node, _, outer), provider = self._sources[holder], self.nodes[holder].provider
        # On the CPU even a node that nothing reads counts, since it may be the one to blame.
        listed = set(map(id, (graph if provider == CPU else without_dead_nodes(graph)).nodes))
        members = {}
        for place, inner in enumerate(graph.nodes):
            if id(inner) in listed:
                members[place] = len(self.nodes)
                self._add_node(inner, name_node(inner, way), graph, provider, len(self.subgraphs))
        given = node.inputs[1:] if node.op_type == "Scan" and node.opset < 9 else node.inputs  # after sequence_lens
        padded = (*given, *[""] * len(graph.inputs))[: len(graph.inputs)]
        self.held[holder].append(len(self.subgraphs))
        self.graphs.append(graph)
        self.members.append(members)
        self.subgraphs.append(
            SubgraphReport(
                holder,
                attribute,
                inputs=tuple(report_value(name, graph.types.get(name, UNKNOWN)) for name in graph.inputs),
                arguments=tuple(name if name and name not in outer.constants else None for name in padded),
                outputs=tuple(name for name in graph.outputs if name not in graph.constants),
            )
        )


def _closed(graph: Graph, holder: Node, outer: Graph) -> Graph:
    """`graph` with the constants that it captures as its own."""
    own = {*graph.inputs, *(name for node in graph.nodes for name in node.outputs)}
    captured = {name: outer.constants[name] for name in holder.captures if name in outer.constants and name not in own}
    return replace(graph, constants={**captured, **graph.constants})
