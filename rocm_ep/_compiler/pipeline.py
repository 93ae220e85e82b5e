"""Runs the stages in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rocm_ep._base.errors import ModelError
from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.assemble import PlanTables, assemble
from rocm_ep._compiler.codegen.checked_outputs import with_checked_outputs
from rocm_ep._compiler.collector import collector_paused
from rocm_ep._compiler.lowered import Lowered, lower_graph
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.primitives.dataflow import Dataflow
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.schedule.schedule import schedule
from rocm_ep._compiler.schedule.steps import Schedule
from rocm_ep._compiler.selection.select import Selection, select
from rocm_ep._compiler.selection.tuning import Tuning, winners_among
from rocm_ep._compiler.tuning_file import Record
from rocm_ep._graph.model import Array, Graph
from rocm_ep._plan.program import Kernel, Op, Plan, Port, Program
from rocm_ep._toolchain.build import KernelBuilder
from rocm_ep._toolchain.source import KernelSource, Progress


@dataclass(frozen=True)
class Variant:
    """One program of a plan, and the stages that led to it."""

    lowered: Dataflow
    selection: Selection
    schedule: Schedule
    program: Program
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    checked_outputs: tuple[int, ...]  # in a tuner's plan, those that show whether the GEMMs are right

    @property
    def has_guards(self) -> bool:
        return any(instruction.op is Op.GUARD for instruction in self.program.instructions)


@dataclass(frozen=True)
class Draft:
    """A plan whose kernels are still source."""

    graph: Graph  # simplified
    target: Target
    variants: tuple[Variant, ...]
    tables: PlanTables

    @property
    def sources(self) -> tuple[KernelSource, ...]:
        return tuple(source for source, _, _ in self.tables.kernels)

    @property
    def main_loops(self) -> frozenset[str]:
        return frozenset(self.tables.main_loops)

    def build(self, progress: Progress | None = None) -> tuple[Plan, int]:
        """The plan, and how many of its kernels were not in the cache."""
        with KernelBuilder(self.target) as builder:
            builder.start(self.sources)
            constants = self.tables.weights.arrays
            built = builder.build(self.sources, progress)
        return self.plan(built.images, constants), built.compiled

    def plan(self, images: Sequence[bytes], constants: Sequence[Array]) -> Plan:
        """`images` has a code object for each of `sources`."""
        kernels = tuple(
            Kernel(number, source.symbol, threads, lds_bytes, self.target.starts_early and not source.is_users)
            for (source, threads, lds_bytes), number in self.tables.kernels.items()
        )
        programs = tuple(variant.program for variant in self.variants)
        alternatives = zip(*(variant.outputs for variant in self.variants), strict=True)
        inputs, outputs = self.variants[-1].inputs, tuple(max(ports, key=lambda p: p.rank) for ports in alternatives)
        return Plan(self.target.name, inputs, outputs, tuple(images), kernels, tuple(constants), programs)


@collector_paused()
def draft_plan(
    graph: Graph,
    target: Target,
    options: CompileOptions,
    *,
    complete: bool,
    trial: bool = False,
    records: Sequence[Record] = (),
    lowered: Lowered | None = None,
    on_source: Callable[[KernelSource], None] = lambda source: None,
) -> Draft:
    """Unless `complete`, it has only the optimistic variant: most models never need the other."""
    if lowered is None or not graph.digest or lowered.digest != graph.digest:
        lowered = lower_graph(graph)
    tuning, tables = Tuning(winners_among(records), trial=trial), PlanTables(on_source=on_source)
    try:
        variants = [draft_variant(dataflow, target, options, tuning, tables) for dataflow in lowered.optimistic]
    except ModelError:  # a declared shape may be stale; if the model itself is wrong, the general variant says so
        variants, tables = [], PlanTables(on_source=on_source)
    if not variants or (complete and variants[-1].has_guards):
        variants += (draft_variant(dataflow, target, options, tuning, tables) for dataflow in lowered.general())
    return Draft(lowered.graph, target, tuple(variants), tables)


@collector_paused()
def draft_variant(
    lowered: Dataflow, target: Target, options: CompileOptions, tuning: Tuning, tables: PlanTables
) -> Variant:
    """Selects, schedules, generates and assembles. The variant's kernels and weights go into `tables`."""
    selection = select(lowered, target, options, tuning)
    dataflow = selection.dataflow
    scheduled = schedule(dataflow.region, fp16_enable=options.fp16_enable, is_timed=tuning.observed or tuning.trial)
    checked: tuple[int, ...] = ()
    if tuning.observed:
        scheduled, checked = with_checked_outputs(scheduled, selection.criteria)
    results = scheduled.region.results
    output_names = (*dataflow.output_names, *(f"#{place}" for place in range(len(dataflow.output_names), len(results))))

    def ports(names: Sequence[str], tensors: Sequence[Tensor]) -> tuple[Port, ...]:
        pairs = zip(names, tensors, strict=True)
        return tuple(Port(name, scheduled.narrowed.get(tensor, tensor.dtype), tensor.rank) for name, tensor in pairs)

    program = assemble(selection, scheduled, tables)
    inputs, outputs = ports(dataflow.input_names, dataflow.inputs), ports(output_names, results)
    return Variant(lowered, selection, scheduled, program, inputs, outputs, checked)
