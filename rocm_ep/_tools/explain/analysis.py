"""Takes a model as far as its plans' programs, as a session would, and reports on each stage."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rocm_ep._base.errors import CompileError, NeedsInputShapesError
from rocm_ep._base.targets import PROVIDER_NAMES, Target
from rocm_ep._compiler.cached import tuned_for
from rocm_ep._compiler.lowered import Lowered
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import Draft, draft_plan
from rocm_ep._graph.infer import infer_types
from rocm_ep._graph.labels import NodeName, name_node, read_label
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.model import Graph, ValueType
from rocm_ep._graph.order import reads
from rocm_ep._runtime.partition import CPU, Partition, partition_model
from rocm_ep._runtime.service import CompileService
from rocm_ep._tools.explain.dry_run import Course, PlannedLaunch, Shape, count_bytes, dry_run
from rocm_ep._tools.explain.report import Copy, KernelReport, NodeReport, PartitionReport, Report, Value

TO_GPU, TO_HOST = "to the GPU", "to the host"


def explain(
    model: Model,
    title: str,
    target: Target,
    options: CompileOptions,
    exclusions: Mapping[str, str],
    shapes: Mapping[str, tuple[int, ...]],
) -> Report:
    """`shapes` are those of some inputs. They size the memory and the copies, and change no kernel."""
    provider, service = PROVIDER_NAMES[target.vendor], CompileService(has_device=False)
    cut = partition_model(model, {provider: lambda graph: service.get_capability(graph, target.name, exclusions)})
    graph = cut.graph
    reasons = cut.capabilities[provider].reasons if graph.nodes else ()
    types = _with_shapes(graph, shapes).types if shapes else graph.types
    nodes = [
        NodeReport(
            str(name_node(node)),
            node.op_type,
            assignment.provider,
            reason,
            tuple(dict.fromkeys(name for name in reads(node) if name not in graph.constants)),
            tuple(_value(name, types[name]) for name in node.outputs if name),
        )
        for node, assignment, reason in zip(graph.nodes, cut.assignments, reasons, strict=True)
    ]
    analysis = _Analysis(graph, nodes, dict(types), _resident_values(graph, cut.partitions))
    for partition in cut.partitions:
        analysis.add(partition, target, options, cut.lowering_of(partition))
    inputs = tuple(_value(name, types[name]) for name in graph.inputs)
    parts = tuple(analysis.partitions), tuple(analysis.kernels), tuple(analysis.copies)
    return Report(title, target.name, inputs, graph.outputs, tuple(nodes), *parts)


def _value(name: str, known: ValueType) -> Value:
    return Value(name, str(known.dtype or known.description or "unknown"), known.shape)


def _with_shapes(graph: Graph, shapes: Mapping[str, Sequence[int | str | None] | None]) -> Graph:
    given = {
        name: replace(graph.types[name], shape=tuple(shape)) for name, shape in shapes.items() if shape is not None
    }
    return infer_types(replace(graph, types={**graph.types, **given}))


def _resident_values(graph: Graph, partitions: Sequence[Partition]) -> set[str]:
    """The floats that only the GPU makes and reads, which a session leaves there."""
    on_host = {*graph.inputs, *graph.outputs}
    on_host.update(name for p in partitions if p.provider == CPU for name in (*p.graph.inputs, *p.graph.outputs))
    floats = {name for name, known in graph.types.items() if known.dtype is not None and known.dtype.kind == "f"}
    return floats - on_host


class _Analysis:
    def __init__(
        self, graph: Graph, nodes: Sequence[NodeReport], types: dict[str, ValueType], resident: set[str]
    ) -> None:
        self.partitions: list[PartitionReport] = []
        self.kernels: list[KernelReport] = []
        self.copies: list[Copy] = []
        self._nodes, self._types, self._resident = nodes, types, resident
        self._positions = {id(node): position for position, node in enumerate(graph.nodes)}

    def add(self, partition: Partition, target: Target, options: CompileOptions, lowered: Lowered | None) -> None:
        graph = partition.graph
        for node in graph.nodes:
            self._nodes[self._positions[id(node)]].partition = len(self.partitions)
        report = PartitionReport(partition.provider, len(graph.nodes))
        if partition.provider == CPU:
            self._learn(_with_shapes(graph, {name: self._types[name].shape for name in graph.inputs}).types, graph)
        else:
            try:
                report = self._add_plan(report, graph, *self._plan(graph, target, options, lowered))
            except NeedsInputShapesError:
                report = replace(report, note="It is compiled at the first run, which shows its inputs' shapes.")
                self._add_copies(graph.inputs, graph.outputs)
            except CompileError as error:
                report = replace(report, note=f"It cannot be compiled, so a session would use the CPU alone. {error}")
        self.partitions.append(report)

    def _plan(
        self, graph: Graph, target: Target, options: CompileOptions, lowered: Lowered | None
    ) -> tuple[Draft, Course]:
        records = tuned_for(target, options)
        try:
            draft = draft_plan(graph, target, options, complete=False, records=records, lowered=lowered)
        except NeedsInputShapesError:
            graph = replace(
                graph, types={**graph.types, **{name: self._types[name] for name in graph.inputs}}, digest=""
            )
            draft = draft_plan(graph, target, options, complete=False, records=records)
        if (course := self._follow(draft)) is None:
            draft = draft_plan(graph, target, options, complete=True, records=records)
            course = self._follow(draft)
        assert course is not None, "a complete plan ends with a variant that has no guard"
        return draft, course

    def _follow(self, draft: Draft) -> Course | None:
        for variant in draft.variants:
            shapes = [self._shape(port.name, port.rank) for port in variant.inputs]
            if course := dry_run(variant.program, variant.inputs, variant.outputs, shapes):
                return course
        return None

    def _shape(self, name: str, rank: int) -> Shape:
        shape = self._types[name].shape
        if shape is None or len(shape) != rank:
            return (None,) * rank
        return tuple(size if isinstance(size, int) else None for size in shape)

    def _learn(self, types: Mapping[str, ValueType], graph: Graph) -> None:
        """Keeps whichever shape of each output has more sizes."""
        for name in graph.outputs:
            candidates = (self._types[name], types[name])
            self._types[name] = max(candidates, key=lambda t: sum(isinstance(size, int) for size in t.shape or ()))

    def _add_plan(self, report: PartitionReport, graph: Graph, draft: Draft, course: Course) -> PartitionReport:
        shapes = {graph.outputs[position]: shape for position, shape in course.output_shapes.items()}
        self._learn({name: replace(self._types[name], shape=shapes.get(name)) for name in graph.outputs}, graph)
        read = {graph.inputs[position]: size for position, size in sorted(course.input_bytes.items())}
        self._add_copies(list(read), graph.outputs)
        working_bytes = course.peak_bytes + sum(size for name, size in read.items() if name not in self._resident)
        earlier = len(self.kernels)
        self._add_kernels(graph, course.launches, [source.symbol for source in draft.sources])
        sized = all(None not in self._shape(port.name, port.rank) for port in draft.variants[0].inputs)
        return replace(
            report,
            kernels=len(self.kernels) - earlier,
            waits=course.waits,
            weights_bytes=sum({id(array): array.nbytes for array in draft.library.weights.arrays}.values()),
            working_bytes=working_bytes if sized or course.is_exact else None,
            working_is_exact=course.is_exact,
        )

    def _add_kernels(self, graph: Graph, launches: Sequence[PlannedLaunch], symbols: Sequence[str]) -> None:
        by_name: defaultdict[NodeName, list[int]] = defaultdict(list)
        for node in graph.nodes:
            by_name[name_node(node)].append(self._positions[id(node)])
        open_choice = None
        for launch in launches:
            symbol = symbols[launch.kernel]
            family = symbol.rpartition("_")[0]
            if not launch.is_certain and open_choice == (launch.label, family):
                self.kernels[-1] = replace(self.kernels[-1], symbols=(*self.kernels[-1].symbols, symbol))
                continue
            open_choice = None if launch.is_certain else (launch.label, family)
            members = sorted(position for name in read_label(launch.label) for position in by_name[name])
            for position in members:
                self._nodes[position].kernels.append(len(self.kernels))
            self.kernels.append(KernelReport(len(self.partitions), family, (symbol,), tuple(members)))

    def _add_copies(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        for direction, names in ((TO_GPU, inputs), (TO_HOST, outputs)):
            for name in names:
                known = self._types[name]
                if name not in self._resident and known.dtype is not None:
                    size = count_bytes(known.shape, known.dtype.itemsize)
                    self.copies.append(Copy(name, len(self.partitions), direction, size))
