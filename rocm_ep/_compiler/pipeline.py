"""Runs the stages in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rocm_ep._base.errors import ModelError
from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.assemble import Library, assemble
from rocm_ep._compiler.codegen.launch import Environment
from rocm_ep._compiler.codegen.tuning import Tuning, winners_among
from rocm_ep._compiler.collector import collector_paused
from rocm_ep._compiler.lowered import Lowered, lower_graph
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.primitives.dataflow import Dataflow, InputElements
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.tensor import Input, Tensor
from rocm_ep._compiler.schedule.schedule import schedule
from rocm_ep._compiler.schedule.steps import Schedule
from rocm_ep._compiler.symbolic.polynomial import Symbol
from rocm_ep._compiler.tuning_file import Record
from rocm_ep._graph.model import Graph
from rocm_ep._plan.program import Kernel, Op, Plan, Port, Program
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._toolchain.source import KernelSource, Progress

_MOST_COMPUTE_UNITS = 1 << 16


@dataclass(frozen=True)
class Variant:
    program: Program
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    @property
    def has_guards(self) -> bool:
        return any(instruction.op is Op.GUARD for instruction in self.program.instructions)


@dataclass(frozen=True)
class Draft:
    """A plan whose kernels are still source."""

    target: Target
    variants: tuple[Variant, ...]
    library: Library

    @property
    def sources(self) -> tuple[KernelSource, ...]:
        return tuple(source for source, _, _ in self.library.kernels)

    def build(self, progress: Progress | None = None) -> tuple[Plan, int]:
        """The plan, and how many of its kernels were not in the cache."""
        with self.library.weights.laying_out() as arrays:
            built = build_kernels(self.sources, self.target, progress)
            weights = tuple(arrays())
        kernels = tuple(
            Kernel(number, source.symbol, threads, lds_bytes, self.target.starts_early and not source.is_users)
            for (source, threads, lds_bytes), number in self.library.kernels.items()
        )
        programs = tuple(variant.program for variant in self.variants)
        alternatives = zip(*(variant.outputs for variant in self.variants), strict=True)
        inputs, outputs = self.variants[-1].inputs, tuple(max(ports, key=lambda p: p.rank) for ports in alternatives)
        return Plan(self.target.name, inputs, outputs, built.images, kernels, weights, programs), built.compiled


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
) -> Draft:
    """Unless `complete`, it has only the optimistic variant: most models never need the other.

    A plan for a `trial` takes one more input, last: two int64 values, as `Tuning.trial` describes.
    """
    if lowered is None or not graph.digest or lowered.digest != graph.digest:
        lowered = lower_graph(graph)
    target = as_staged(target, options)
    library = Library()

    def variant(dataflow: Dataflow) -> Variant:
        names, tuning = graph.inputs, Tuning(winners_among(records))
        if trial:
            names, dataflow, tuning = with_trial_input(names, dataflow, tuning)
        scheduled = schedule(dataflow.region, fp16_enable=options.fp16_enable)
        environment = environment_for(scheduled, target, options, tuning)
        return assemble_variant(names, graph.outputs, dataflow, scheduled, environment, library)

    variants: list[Variant] = []
    try:
        variants += map(variant, lowered.optimistic)
    except ModelError:  # a declared shape may be stale; if the model itself is wrong, the general variant says so
        library, variants = Library(), []
    if not variants or (complete and variants[-1].has_guards):
        variants += map(variant, lowered.general())
    return Draft(target, tuple(variants), library)


def as_staged(target: Target, options: CompileOptions) -> Target:
    """The target as `stage_tiles` leaves it."""
    return replace(target, async_copy=False, group_atom=None) if options.stage_tiles else target


def with_trial_input(
    names: tuple[str, ...], dataflow: Dataflow, tuning: Tuning
) -> tuple[tuple[str, ...], Dataflow, Tuning]:
    knobs = InputElements(len(names), (Symbol("tiling", 0, 1 << 16), Symbol("splits", 1, 1 << 16)))
    extra = Tensor((2,), INT64, Input(knobs.position), (0,))
    dataflow = replace(dataflow, inputs=(*dataflow.inputs, extra), input_elements=(*dataflow.input_elements, knobs))
    return (*names, "#trial"), dataflow, replace(tuning, trial=(knobs.symbols[0].dim, knobs.symbols[1].dim))


def environment_for(scheduled: Schedule, target: Target, options: CompileOptions, tuning: Tuning) -> Environment:
    units, checks = Symbol("compute units", 1, _MOST_COMPUTE_UNITS), scheduled.region.checks
    return Environment(target, options.fp16_enable, options.use_tf32, checks, scheduled.narrowed, units, tuning)


def assemble_variant(
    input_names: Sequence[str],
    output_names: Sequence[str],
    dataflow: Dataflow,
    scheduled: Schedule,
    environment: Environment,
    library: Library,
) -> Variant:
    inputs, outputs = (
        tuple(Port(name, environment.storage(tensor), tensor.rank) for name, tensor in zip(names, tensors, strict=True))
        for names, tensors in ((input_names, dataflow.inputs), (output_names, dataflow.region.results))
    )
    return Variant(assemble(dataflow, scheduled, environment, library), inputs, outputs)
