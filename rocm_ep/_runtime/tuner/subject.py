"""What a tuner works on: one variant of a graph. Each has its own checked outputs, so they cannot share a plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.assemble import PlanTables
from rocm_ep._compiler.lowered import lower_graph
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import Draft, draft_variant
from rocm_ep._compiler.primitives.dataflow import Dataflow
from rocm_ep._compiler.selection.criteria import as_staged
from rocm_ep._compiler.selection.tuning import Convolver, Tuning, winners_among
from rocm_ep._compiler.tuning_file import Record
from rocm_ep._graph.model import Graph
from rocm_ep._graph.splice import all_nodes


@dataclass(frozen=True)
class Subject:
    graph: Graph  # simplified
    dataflow: Dataflow
    target: Target
    options: CompileOptions

    @property
    def has_convolutions(self) -> bool:
        return any(node.op_type.endswith("Conv") for node in all_nodes(self.graph))

    def draft(self, records: Sequence[Record]) -> Draft:
        """As a session would run it."""
        return self._draft(Tuning(winners_among(records)))

    def observe(
        self, records: Sequence[Record] = (), *, trial: bool = False, convolver: Convolver | None = None
    ) -> Draft:
        """Its outputs are the same whatever the arguments, which `Tuning` describes."""
        return self._draft(Tuning(winners_among(records), trial=trial, observed=True, convolver=convolver))

    def _draft(self, tuning: Tuning) -> Draft:
        tables = PlanTables()
        variant = draft_variant(self.dataflow, self.target, self.options, tuning, tables)
        return Draft(self.graph, self.target, (variant,), tables)


def subjects(graph: Graph, target: Target, options: CompileOptions) -> Iterator[Subject]:
    """In the order in which a plan tries its variants."""
    lowered, target = lower_graph(graph), as_staged(target, options)
    yield from (Subject(lowered.graph, dataflow, target, options) for dataflow in lowered.optimistic)
    yield from (Subject(lowered.graph, dataflow, target, options) for dataflow in lowered.general())
