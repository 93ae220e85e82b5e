"""Compiles a model for one or several architectures, with no device."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from rocm_ep._base.errors import InputError, ModelError, NeedsInputShapesError
from rocm_ep._base.targets import Target, Vendor
from rocm_ep._compiler.options import CompileOptions, default_options
from rocm_ep._graph.load import load_model
from rocm_ep._graph.model import Graph, Node
from rocm_ep._graph.order import reads, sort_nodes
from rocm_ep._runtime.compiled_model.container import Piece
from rocm_ep._runtime.compiled_model.contexts import (
    DOMAIN,
    OP_TYPE,
    PROVIDERS,
    expand_contexts,
    read_contexts,
)
from rocm_ep._runtime.compiled_model.pack import pack_container
from rocm_ep._runtime.compiled_model.save import check_destination, save
from rocm_ep._runtime.partition import CPU, Placement, partition_model, place
from rocm_ep._runtime.partition.exclusions import NODES_OPTION, OP_TYPES_OPTION
from rocm_ep._runtime.service import CompileService
from rocm_ep._toolchain.source import Progress

_FLAGS = {"0": False, "false": False, "1": True, "true": True}


@dataclass(frozen=True)
class CompiledModel:
    files: tuple[Path, ...]  # the model first
    placement: tuple[Placement, ...]
    partitions: int  # that were compiled
    deferred_nodes: int  # that the GPU takes, but that cannot be compiled before their inputs' ranks are known
    kernels_compiled: int  # cache hits apart
    graphs: tuple[Graph, ...]  # of the partitions
    options: CompileOptions


def compile_model(
    source: Path,
    destination: Path,
    targets: Sequence[Target],
    options: Mapping[str, str],
    progress: Progress | None = None,
) -> CompiledModel:
    """`source` may be a compiled model, whose options are then the defaults."""
    targets = list(dict.fromkeys(targets))
    if len({target.vendor for target in targets}) != 1:
        raise InputError("A compiled model is for one vendor's GPUs. Compile a file for AMD's, and one for NVIDIA's.")
    vendor, names = targets[0].vendor, ",".join(target.name for target in targets)
    model, contexts = read_contexts(load_model(source))
    earlier = {key: value for context in contexts.values() for key, value in context.options.items()}
    compile_options = read_options({**earlier, **options}, vendor)
    model = expand_contexts(model, contexts)
    check_destination(destination, (source, *model.folder.paths))
    output_types = dict(zip(model.declared.outputs, model.output_types(), strict=True))

    provider, service = PROVIDERS[vendor], CompileService(has_device=False)
    in_effect = {**options, **{key: str(int(value)) for key, value in asdict(compile_options).items()}}
    cut = partition_model(model, {provider: lambda graph: service.get_capability(graph, targets[0].name, in_effect)})
    graph = cut.graph
    left: dict[tuple[str, ...], Node] = {}  # by outputs, since partitions may repeat a node
    compiled: list[tuple[Graph, list[Piece]]] = []
    deferred_nodes = kernels_compiled = 0
    for partition in cut.partitions:
        part = partition.graph
        if partition.provider != CPU:
            try:
                lowered = cut.lowering_of(partition)
                plans = {
                    target: service.compile(
                        part, target.name, in_effect, complete=True, progress=progress, lowered=lowered
                    )
                    for target in targets
                }
            except NeedsInputShapesError:
                deferred_nodes += len(part.nodes)
            else:
                kernels_compiled += sum(plan.kernels_compiled for plan in plans.values())
                blobs = {target: plan.blob for target, plan in plans.items()}
                compiled.append((part, pack_container(part, blobs, compile_options)))
                continue
        left |= {node.outputs: node for node in part.nodes}
    if not compiled:
        raise _nothing_to_compile(names, deferred_nodes, [item.reason for item in cut.assignments if item.reason])

    taken = {name for outputs in left for name in outputs}
    calls = [_context_node(number, part, taken, provider, names) for number, (part, _) in enumerate(compiled)]
    needed = {*graph.outputs, *(name for node in left.values() for name in reads(node))}
    constants = {name: array for name, array in graph.constants.items() if name in needed}
    nodes = sort_nodes([*left.values(), *calls], {*graph.inputs, *constants})
    types = {**graph.types, **output_types, **{name: model.declared.types[name] for name in graph.inputs}}
    containers = {call.outputs: container for call, (_, container) in zip(calls, compiled, strict=True)}
    files = save(Graph(nodes, graph.inputs, graph.outputs, constants, types), containers, model, destination)
    placement = place(model.file_nodes, graph, cut.assignments, provider)
    graphs = tuple(part for part, _ in compiled)
    return CompiledModel(files, placement, len(compiled), deferred_nodes, kernels_compiled, graphs, compile_options)


def read_options(given: Mapping[str, str], vendor: Vendor) -> CompileOptions:
    options = default_options(vendor)
    for key, value in given.items():
        if key in (NODES_OPTION, OP_TYPES_OPTION):
            continue
        if key not in asdict(options):
            raise InputError(
                f"The option {key!r} does not change what is compiled. Those that do: {[*asdict(options)]}."
            )
        if value.lower() not in _FLAGS:
            raise InputError(f"The option {key} is {value!r}. Set it to 0 or 1.")
        options = replace(options, **{key: _FLAGS[value.lower()]})
    return options


def _context_node(number: int, graph: Graph, taken: set[str], provider: str, targets: str) -> Node:
    name = f"rocm_ep_{number}"
    attributes = {"source": provider, "hardware_architecture": targets, "partition_name": name}
    # A node that was left in the model may compute one of the same constants.
    outputs = tuple(f"{output}#{name}" if output in taken else output for output in graph.outputs)
    return Node(name, OP_TYPE, DOMAIN, 1, graph.inputs, outputs, attributes)


def _nothing_to_compile(targets: str, deferred_nodes: int, reasons: list[str]) -> ModelError:
    if deferred_nodes:
        cause = (
            "the ranks of its inputs, or the lengths of those that hold shapes, are known only at run time. "
            "Declare them in the model, or run it once to fill the cache."
        )
    else:
        cause = f"no node of it would run on the GPU{f' ({reasons[0]})' if reasons else ''}. Use it as it is."
    return ModelError(f"The model cannot be compiled ahead of time for {targets}: {cause}")
