"""Opens the EPContext nodes of a compiled model: as plans where they fit, and otherwise as their source."""

import functools
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rocm_ep._base.errors import ModelError
from rocm_ep._base.targets import PROVIDER_NAMES, find_target
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.model import Graph, Node
from rocm_ep._graph.order import sort_nodes
from rocm_ep._graph.raw import decode_text
from rocm_ep._graph.splice import splice
from rocm_ep._runtime.compiled_model.container import Container, Section, damaged
from rocm_ep._runtime.registry import Provider
from rocm_ep._runtime.registry.host import read_compile_options, wants_tuning
from rocm_ep._runtime.selftest import rejects_compiled_plans

OP_TYPE, DOMAIN = "EPContext", "com.microsoft"
PROVIDERS = PROVIDER_NAMES
WEIGHTS_LOCATION = "weights"
# A file sets no other option, so it cannot choose the device or hand over a stream.
_COMPILED_OPTIONS = ("fp16_enable", "use_tf32", "stage_tiles")

_log = logging.getLogger("rocm_ep")


@dataclass(frozen=True)
class EpContext:
    targets: tuple[str, ...]
    compiler: str
    options: Mapping[str, str]
    container: Container

    def plan_for(self, target: str) -> memoryview:
        return self.container.read(Section.PLAN, self.targets.index(target))

    def require_target(self, target: str) -> None:
        if target not in self.targets:
            raise ModelError(
                f"The model was compiled for {','.join(self.targets)}, and this device is {target}. "
                f"Run `rocm-ep compile MODEL --target {target} -o FILE` on it."
            )

    def is_stale(self, target: str, options: Mapping[str, str]) -> bool:
        """Whether its source must be compiled again, for a provider with these options. It logs why."""
        from rocm_ep._compiler import compiler_version

        causes = [f"with {key}={value}" for key, value in self.options.items() if options.get(key) != value]
        if self.compiler != compiler_version():
            causes.insert(0, "by another version of rocm-ep")
        if causes:
            _log.warning(
                "The model was compiled %s, so its source is used. Run `rocm-ep compile` on it again.", causes[0]
            )
        if wants_tuning(options):
            return True
        return bool(causes) or rejects_compiled_plans(
            find_target(target), read_compile_options(options), int(options.get("device_id", 0))
        )

    @functools.cached_property
    def source(self) -> Graph:
        from rocm_ep._graph.load import load_declared_graph

        return load_declared_graph(self.container.read(Section.SOURCE), self, "The source in the compiled model")

    def read(self, location: str) -> memoryview:
        """The source's external data."""
        if location != WEIGHTS_LOCATION:
            raise damaged(f"its source names the file {location!r}")
        return self._weights

    @functools.cached_property
    def _weights(self) -> memoryview:
        return self.container.read(Section.WEIGHTS)


def read_contexts(model: Model) -> tuple[Model, dict[int, EpContext]]:
    """Our contexts by Node.index, and the model without their bytes, which would be slow to digest."""
    contexts = {node.index: _read_context(node, model) for node in model.declared.nodes if _is_context(node)}
    if not contexts:
        return model, {}
    if any(model.file_nodes[index][1] != OP_TYPE for index in contexts):
        raise damaged("a compiled partition lies inside a function")

    def stripped(graph: Graph) -> Graph:
        return replace(graph, nodes=tuple(replace(n, attributes={}) if n.index in contexts else n for n in graph.nodes))

    return replace(model, declared=stripped(model.declared), typed=stripped(model.typed)), contexts


def _is_context(node: Node) -> bool:
    source = node.attributes.get("source")
    return (node.op_type, node.domain) == (OP_TYPE, DOMAIN) and isinstance(source, str) and source in PROVIDERS.values()


def with_compiled_options(
    requests: Mapping[str, Mapping[str, str]], contexts: Mapping[int, EpContext]
) -> dict[str, dict[str, str]]:
    """The options that the model was compiled with are the defaults of our providers."""
    defaults = {key: value for context in contexts.values() for key, value in context.options.items()}
    return {name: {**(defaults if name in PROVIDERS.values() else {}), **given} for name, given in requests.items()}


def usable_plans(contexts: Mapping[int, EpContext], providers: Sequence[Provider]) -> dict[int, tuple[str, memoryview]]:
    """The provider's name and the plan, for each context, if the first provider can load them as they are."""
    if not contexts or not providers or providers[0].name not in PROVIDERS.values():
        return {}
    provider = providers[0]
    for context in contexts.values():
        context.require_target(provider.target)
    if any(context.is_stale(provider.target, provider.options) for context in contexts.values()):
        return {}
    return {index: (provider.name, context.plan_for(provider.target)) for index, context in contexts.items()}


def expand_contexts(model: Model, contexts: Mapping[int, EpContext]) -> Model:
    """`model` with the source of each of `contexts` in place of its node."""
    if not contexts:
        return model
    graph = model.declared
    nodes: list[Node] = []
    constants, types = dict(graph.constants), dict(graph.types)
    for node in graph.nodes:
        if node.index not in contexts:
            nodes.append(node)
            continue
        source = contexts[node.index].source
        if (len(source.inputs), len(source.outputs)) != (len(node.inputs), len(node.outputs)):
            raise damaged("a node and its source differ in their inputs or outputs")
        body = splice(node, source, f"{OP_TYPE}#{node.index}/")
        nodes += body.nodes
        constants |= body.constants
        types = {**body.types, **types}
    ordered = sort_nodes(nodes, {*graph.inputs, *constants})
    return model.with_graph(replace(graph, nodes=ordered, constants=constants, types=types))


def _read_context(node: Node, model: Model) -> EpContext:
    content = node.attributes.get("ep_cache_context")
    if not isinstance(content, np.ndarray) or content.dtype != np.uint8 or content.ndim != 1:
        raise damaged("an EPContext node has no ep_cache_context")
    if not all(node.inputs + node.outputs):
        raise damaged("an EPContext node omits an input or an output")
    mode = node.attributes.get("embed_mode", 1)
    in_own_file = isinstance(mode, int) and mode == 0
    return read_container(Container(model.folder.read(decode_text(content.data)) if in_own_file else content.data))


def read_container(container: Container) -> EpContext:
    try:
        description = json.loads(bytes(container.read(Section.DESCRIPTION)))
    except (ValueError, RecursionError):
        description = None
    match description:
        case {"target": str(target), "compiler": str(compiler), "options": dict(options)}:
            known = {key: str(options[key]) for key in _COMPILED_OPTIONS if key in options}
            if isinstance(others := description.get("more_targets", []), list):
                return EpContext((target, *map(str, others)), compiler, known, container)
    raise damaged("its description is unreadable")
