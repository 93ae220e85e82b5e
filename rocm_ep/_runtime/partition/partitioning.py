"""Takes a model to its partitions: asks the providers, assigns the nodes, and splits the graph."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rocm_ep._compiler import Capability
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.partition.assignment import CPU, Assignment, assign
from rocm_ep._runtime.partition.split import Partition, as_one_partition, split, without_dead_nodes

if TYPE_CHECKING:
    from rocm_ep._compiler.lowered import Lowered


@dataclass(frozen=True)
class Partitioning:
    """Drop it once its partitions are compiled, since a lowering can hold a copy of the weights."""

    graph: Graph  # the model's, without dead nodes
    capabilities: Mapping[str, Capability]  # of the providers that were asked
    assignments: tuple[Assignment, ...]  # for each node of `graph`
    partitions: tuple[Partition, ...]  # in an order in which they can run; each that is to be compiled has its digest

    def lowering_of(self, partition: Partition) -> "Lowered | None":
        """What its provider's answer left for its compile, if the partition is the whole graph."""
        capability = self.capabilities.get(partition.provider)
        return capability.lowered if capability and len(self.partitions) == 1 else None


def partition_model(
    model: Model, providers: Mapping[str, Callable[[Graph], Capability]], compiled: Mapping[int, str] | None = None
) -> Partitioning:
    """`providers` are in the user's order. `compiled` has, by Node.index, the provider of each EPContext node."""
    graph, compiled = without_dead_nodes(model.typed), compiled or {}
    whole = as_one_partition(graph)
    stamped_whole = functools.cache(lambda: model.digester.stamp(whole))  # not unless a provider is asked
    capabilities: dict[str, Capability] = {}

    def ask(name: str, _: Graph) -> Sequence[str | None]:
        capabilities[name] = providers[name](stamped_whole())
        return capabilities[name].reasons

    assignments = assign(
        whole,
        {name: functools.partial(ask, name) for name in providers},
        {position: compiled[node.index] for position, node in enumerate(graph.nodes) if node.index in compiled},
    )
    for name in capabilities:
        # A provider that takes every node compiles the very graph that it was asked about.
        if all(assignment.provider == name and not assignment.alone for assignment in assignments):
            return Partitioning(graph, capabilities, assignments, (Partition(name, stamped_whole()),))
    partitions = tuple(
        partition
        if partition.provider == CPU or partition.graph.nodes[0].index in compiled
        else replace(partition, graph=model.digester.stamp(partition.graph))
        for partition in split(graph, assignments)
    )
    return Partitioning(graph, capabilities, assignments, partitions)
