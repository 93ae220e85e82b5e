"""Verifies one model on one device."""

import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rocm_ep._graph.model import Graph, Node
from rocm_ep._runtime.partition.exclusions import NODES_OPTION, OP_TYPES_OPTION, exclude_nodes, write_list
from rocm_ep._runtime.partition.split import without_dead_nodes
from rocm_ep._tools.verify.case_files import write_graph_file
from rocm_ep._tools.verify.cases import CpuReference, Excerpt
from rocm_ep._tools.verify.device import Attempt, DeviceUnderTest
from rocm_ep._tools.verify.search import fewest_differing, first_differing
from rocm_ep._tools.zoo.accuracy import relative_error

# Relative L2 errors, with room for the rounding of a deep model.
_FLOAT32_TOLERANCE, _FLOAT16_TOLERANCE, _BFLOAT16_TOLERANCE = 1e-3, 1e-2, 1e-1
_NODES_IN_A_BATCH = 64


@dataclass(frozen=True)
class Comparison:
    errors: Mapping[str, float]  # by output; infinite where shapes, NaNs or infinities differ
    attempt: Attempt

    @property
    def worst(self) -> float:
        return math.inf if self.attempt.failure else max(self.errors.values(), default=0.0)


@dataclass(frozen=True)
class Divergence:
    nodes: tuple[Node, ...]  # the fewest that differ; the last is the first in the model to show it
    case: Excerpt
    comparison: Comparison


def default_tolerance(graph: Graph, *, reduced_precision: bool) -> float:
    types = {known.description for known in graph.types.values()}
    if "tensor(bfloat16)" in types:
        return _BFLOAT16_TOLERANCE
    return _FLOAT16_TOLERANCE if reduced_precision or "tensor(float16)" in types else _FLOAT32_TOLERANCE


class Verification:
    def __init__(
        self,
        graph: Graph,
        feeds: Mapping[str, Any],
        device: DeviceUnderTest,
        tolerance: float,
        report: Callable[[str], None],
    ) -> None:
        graph = without_dead_nodes(graph)
        self._feeds, self._device, self._tolerance, self._report = feeds, device, tolerance, report
        self._nodes = graph.nodes
        # A part of the model numbers its nodes anew, so there the excluded ones go by name.
        named = tuple(replace(node, name=node.name or f"{node.op_type}_{node.index}") for node in graph.nodes)
        reasons = exclude_nodes(graph, [None] * len(named), device.options)
        self._excluded = {node.name for node, reason in zip(named, reasons, strict=True) if reason}
        self._reference = CpuReference(replace(graph, nodes=named), feeds)

    def compare_model(self, path: Path) -> Comparison:
        """The file as an application would run it, unless it draws random numbers."""
        reference = self._reference
        if len(reference.comparable) < len(self._nodes):
            return self._compare(reference.joined(reference.comparable))
        expected = reference.values(reference.graph.outputs)
        attempt = self._device.run(path, self._feeds, is_throwaway=False)
        return _comparison(reference.graph.outputs, [expected[name] for name in reference.graph.outputs], attempt)

    def find_divergence(self) -> Divergence | None:
        """For a model that differs. None if the difference does not come again."""
        if not self._differs(self._reference.comparable):
            return None
        start = first_differing(self._reference.comparable, self._differs)
        ancestors = self._reference.ancestors(start[-1])
        alone = self._divergence(start[-1:])
        return alone or self._divergence(
            fewest_differing(ancestors if self._differs(ancestors) else start, self._differs)
        )

    def compare_each_node(self) -> Divergence | None:
        """The first node that differs when it is given the CPU's inputs."""
        positions = self._reference.comparable
        for start in range(0, len(positions), _NODES_IN_A_BATCH):
            batch = positions[start : start + _NODES_IN_A_BATCH]
            self._report(f"Comparing nodes {start + 1} to {start + len(batch)} of {len(positions)}")
            case = self._reference.apart(batch)
            comparison = self._compare(case)
            errors = zip(case.makers, comparison.errors.values(), strict=False)
            suspects = batch if comparison.attempt.failure else [at for at, error in errors if error > self._tolerance]
            for position in dict.fromkeys(suspects):
                if divergence := self._divergence([position]):
                    return divergence
        return None

    def _divergence(self, positions: Sequence[int]) -> Divergence | None:
        case = self._reference.joined(positions)
        comparison = self._compare(case)
        nodes = tuple(self._nodes[position] for position in positions)
        return Divergence(nodes, case, comparison) if comparison.worst > self._tolerance else None

    def _differs(self, positions: Sequence[int]) -> bool:
        differs = self._divergence(positions) is not None
        self._report(f"{len(positions)} of {len(self._nodes)} nodes: {'they differ' if differs else 'they agree'}")
        return differs

    def _compare(self, case: Excerpt) -> Comparison:
        if not case.graph.outputs:
            return Comparison({}, Attempt())
        options = {key: value for key, value in self._device.options.items() if key != OP_TYPES_OPTION}
        options[NODES_OPTION] = write_list([node.name for node in case.graph.nodes if node.name in self._excluded])
        with tempfile.TemporaryDirectory(prefix="rocm-ep-") as folder:
            path = write_graph_file(case.graph, Path(folder))
            attempt = replace(self._device, options=options).run(path, case.feeds, is_throwaway=True)
        return _comparison(case.graph.outputs, case.expected, attempt)


def _comparison(names: Sequence[str], expected: Sequence[Any], attempt: Attempt) -> Comparison:
    results = () if attempt.failure else zip(names, attempt.outputs, expected, strict=True)
    return Comparison({name: relative_error([actual], [wanted]) for name, actual, wanted in results}, attempt)
