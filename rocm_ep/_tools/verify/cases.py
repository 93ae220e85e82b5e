"""Cuts some nodes out of a model, as a model of their own with the CPU's values on either side."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnxruntime

from rocm_ep._graph.model import Graph, Node, ValueType
from rocm_ep._graph.order import reads
from rocm_ep._graph.splice import all_nodes, subgraphs
from rocm_ep._graph.value_types import describe_value
from rocm_ep._runtime.cpu import CpuPartition
from rocm_ep._runtime.partition.split import RANDOM_OPERATORS, without_dead_nodes

_ERRORS_ONLY = 3


@dataclass(frozen=True)
class Excerpt:
    graph: Graph
    feeds: Mapping[str, Any]
    expected: Sequence[Any]
    makers: Sequence[int]  # for each output, the position in the whole graph of the node that gives it


def plain_options() -> onnxruntime.SessionOptions:
    """With its rewrites off, the CPU provider computes a value alike in a model and in any part of it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _ERRORS_ONLY
    return options


class CpuReference:
    """A graph on the CPU. Values are computed again when they are wanted, since all of them may not fit in memory."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Any]) -> None:
        self.graph = graph
        self._known = {name: feeds.get(name) for name in graph.inputs}
        self._makers = {name: position for position, node in enumerate(graph.nodes) for name in node.outputs if name}
        self._settled = _settled_values(graph)
        # No two providers draw the same numbers. So those are drawn once, and both sides are given them.
        drawn = [node for node in graph.nodes if _is_random(node)]
        self._known |= self.values([name for node in drawn for name in node.outputs if name])
        self.comparable = [position for position, node in enumerate(graph.nodes) if not _is_random(node)]

    def values(self, names: Collection[str]) -> dict[str, Any]:
        given = {**self.graph.constants, **self._known}
        wanted = tuple(name for name in dict.fromkeys(names) if name not in given)
        if wanted:
            nodes = tuple(node for node in self.graph.nodes if self._known.keys().isdisjoint(node.outputs))
            part = without_dead_nodes(replace(self.graph, nodes=nodes, inputs=tuple(self._known), outputs=wanted))
            results = CpuPartition(part, plain_options()).run([*self._known.values()])
            given |= dict(zip(wanted, results, strict=True))
        return {name: given[name] for name in names}

    def ancestors(self, position: int) -> list[int]:
        """The node, last, and those that it depends on."""
        nodes, found, comparable = self.graph.nodes, {position}, set(self.comparable)
        for earlier in range(position, -1, -1):
            if earlier in found:
                found |= comparable.intersection(self._makers.get(name) for name in reads(nodes[earlier]))
        return sorted(found)

    def joined(self, positions: Sequence[int]) -> Excerpt:
        """The nodes wired as in the model, so that they fuse as they do there. It gives what the rest would read."""
        chosen = set(positions)
        outside = (node for position, node in enumerate(self.graph.nodes) if position not in chosen)
        needed = {*self.graph.outputs, *(name for node in outside for name in reads(node))}
        nodes = [self.graph.nodes[position] for position in positions]
        return self._case(nodes, {name: name for node in nodes for name in node.outputs if name in needed})

    def apart(self, positions: Sequence[int]) -> Excerpt:
        """Each node on the CPU's inputs, so that no error passes from one to the next."""
        nodes: list[Node] = []
        originals: dict[str, str] = {}
        for node in (self.graph.nodes[position] for position in positions):
            nodes.append(replace(node, outputs=tuple(name and f"{name}#apart" for name in node.outputs)))
            originals |= {new: old for new, old in zip(nodes[-1].outputs, node.outputs, strict=True) if old}
        return self._case(nodes, originals)

    def _case(self, nodes: Sequence[Node], outputs: Mapping[str, str]) -> Excerpt:
        """`outputs` gives the name in the model of each."""
        defined = {name for node in nodes for name in node.outputs}
        read = [name for name in dict.fromkeys(name for node in nodes for name in reads(node)) if name not in defined]
        values = self.values([*read, *outputs.values()])
        # What the compiler works out by itself in the whole model must not become an input here.
        constants = {name: values[name] for name in read if name in self._settled and type(values[name]) is np.ndarray}
        feeds = {name: values[name] for name in read if name not in constants}
        types = {name: self.graph.types[name] for name in defined & self.graph.types.keys()}
        for name, original in {**{name: name for name in read}, **outputs}.items():
            types[name] = _type_of(values[original], self.graph.types[original])
        graph = Graph(tuple(nodes), tuple(feeds), tuple(outputs), constants, types)
        originals = outputs.values()
        return Excerpt(graph, feeds, [values[name] for name in originals], [self._makers[name] for name in originals])


def _type_of(value: Any, inferred: ValueType) -> ValueType:
    """A free size stays free, since fixing it would give other kernels."""
    known = inferred if inferred.description else ValueType(getattr(value, "dtype", None), None, describe_value(value))
    if not isinstance(value, np.ndarray) or not known.description.startswith("tensor("):
        return known
    declared = known.shape if known.shape is not None and len(known.shape) == value.ndim else (None,) * value.ndim
    sizes = zip(declared, value.shape, strict=True)
    return replace(known, shape=tuple(size if isinstance(dim, int) else dim for dim, size in sizes))


def _settled_values(graph: Graph) -> set[str]:
    """Those that follow from constants and shapes alone."""
    settled = set(graph.constants)
    for node in graph.nodes:
        if node.op_type in ("Shape", "Size") or (settled.issuperset(reads(node)) and not _is_random(node)):
            settled.update(node.outputs)
    return settled


def _is_random(node: Node) -> bool:
    parts = (node, *(inner for subgraph in subgraphs(node) for inner in all_nodes(subgraph)))
    return any(part.op_type in RANDOM_OPERATORS and (part.op_type != "Dropout" or part.inputs[2:]) for part in parts)
