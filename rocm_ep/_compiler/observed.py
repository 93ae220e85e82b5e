"""Drafts the plans that a tuner runs. They name each product in its launches, and give out what the products store."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from rocm_ep._base.errors import ModelError
from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.assemble import Library
from rocm_ep._compiler.codegen.launch import Environment
from rocm_ep._compiler.codegen.repeats import outline_of
from rocm_ep._compiler.codegen.tuning import Tuning, winners_among
from rocm_ep._compiler.collector import collector_paused
from rocm_ep._compiler.lowering.lower import lower
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import Draft, as_staged, assemble_variant, environment_for, with_trial_input
from rocm_ep._compiler.primitives.dataflow import Dataflow
from rocm_ep._compiler.primitives.tensor import Contraction, Tensor
from rocm_ep._compiler.schedule.schedule import schedule
from rocm_ep._compiler.schedule.steps import Control, Group, Schedule
from rocm_ep._compiler.simplify import simplify
from rocm_ep._compiler.tuning_file import Record
from rocm_ep._graph.model import Graph
from rocm_ep._graph.splice import all_nodes
from rocm_ep._plan.element_types import has_element_type


@dataclass(frozen=True)
class Observed:
    draft: Draft
    witnesses: tuple[int, ...]  # the outputs that show whether the products are right


@dataclass(frozen=True)
class Subject:
    """One variant of a graph. Each has its own witnesses, so they cannot share a plan."""

    graph: Graph
    target: Target
    options: CompileOptions
    dataflow: Dataflow

    @property
    def has_convolutions(self) -> bool:
        return any(node.op_type.endswith("Conv") for node in all_nodes(self.graph))

    @collector_paused()
    def draft(self, records: Sequence[Record]) -> Draft:
        """As a session would run it."""
        scheduled, library = schedule(self.dataflow.region, fp16_enable=self.options.fp16_enable), Library()
        environment = environment_for(scheduled, self.target, self.options, Tuning(winners_among(records)))
        variant = assemble_variant(
            self.graph.inputs, self.graph.outputs, self.dataflow, scheduled, environment, library
        )
        return Draft(self.target, (variant,), library)

    @collector_paused()
    def observe(
        self, records: Sequence[Record] = (), *, trial: bool = False, convolutions: str | None = None
    ) -> Observed:
        """The outputs are the same whatever the arguments. For a `trial`, see `draft_plan`."""
        names, dataflow = self.graph.inputs, self.dataflow
        tuning = Tuning(winners_among(records), observed=True, convolutions=convolutions)
        if trial:
            names, dataflow, tuning = with_trial_input(names, dataflow, tuning)
        scheduled = schedule(dataflow.region, fp16_enable=self.options.fp16_enable)
        environment = environment_for(scheduled, self.target, self.options, tuning)
        witnesses = _witnesses(scheduled, environment)
        results = tuple(dict.fromkeys((*dataflow.region.results, *witnesses)))
        region = replace(dataflow.region, results=results)
        dataflow, scheduled, library = replace(dataflow, region=region), replace(scheduled, region=region), Library()
        outputs = [f"#{position}" for position in range(len(results))]
        variant = assemble_variant(names, outputs, dataflow, scheduled, environment, library)
        return Observed(Draft(self.target, (variant,), library), tuple(map(results.index, witnesses)))


def subjects(graph: Graph, target: Target, options: CompileOptions) -> Iterator[Subject]:
    """In the order in which a plan tries its variants."""
    graph, target = simplify(graph), as_staged(target, options)
    optimistic: list[Dataflow] = []
    with suppress(ModelError):  # as in draft_plan
        optimistic = lower(graph, optimistic=True)
    yield from (Subject(graph, target, options, dataflow) for dataflow in optimistic)
    yield from (Subject(graph, target, options, dataflow) for dataflow in lower(graph, optimistic=False))


def _witnesses(scheduled: Schedule, environment: Environment) -> tuple[Tensor, ...]:
    """What the first product of each kind stores, since a model's outputs can hide an error or magnify a rounding.

    The outputs stand in for what cannot be given out, such as the values within a loop.
    """
    controls = [step for step in scheduled.steps if isinstance(step, Control)]
    taken = {tensor for control in controls for tensor in control.reads}
    kinds: dict[object, Group] = {}
    for step in scheduled.steps:
        if isinstance(step, Group) and isinstance(step.primitive, Contraction) and step.root.size != 0:
            kinds.setdefault((outline_of(environment, step), step.root.shape), step)
    stored = dict.fromkeys(store.tensor for group in kinds.values() for store in group.stores)
    shown = [t for t in stored if t not in taken and has_element_type(t.dtype)]
    return tuple(dict.fromkeys((*shown, *(scheduled.region.results if controls or len(shown) < len(stored) else ()))))
