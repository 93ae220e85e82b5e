"""Takes a model to a pipeline: asks the providers, partitions, and compiles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ParamSpec, TypeVar

from rocm_ep._base.errors import CompileError, ModelError, ProviderError
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.compiled_model.contexts import Context, expand_contexts, usable_plans
from rocm_ep._runtime.partition import CPU, Placement, assign, describe_fallback, place, split, without_dead_nodes
from rocm_ep._runtime.partition.assignment import Capability
from rocm_ep._session.pipeline import Pipeline
from rocm_ep._session.providers import Opened
from rocm_ep._session.settings import DISABLE_CPU_FALLBACK, Settings
from rocm_ep._session.steps import CpuStep, ProviderStep, Step

_P = ParamSpec("_P")
_T = TypeVar("_T")


class ProviderFailedError(ProviderError):
    """A provider opened, and then could not answer, compile or load."""

    provider: str


@dataclass(frozen=True)
class Built:
    pipeline: Pipeline
    placement: tuple[Placement, ...]
    fallback: str  # which nodes went to the CPU because they were declined, and why; empty if none did


def build(
    model: Model,
    contexts: Mapping[int, Context],
    opened: Mapping[str, Opened],
    failures: Mapping[str, str],
    settings: Settings,
) -> Built:
    """`failures` says why each provider that was asked for, and is not in `opened`, cannot be used."""
    plans = usable_plans(contexts, [item.provider for item in opened.values()])
    model = expand_contexts(model, {index: context for index, context in contexts.items() if index not in plans})
    graph = without_dead_nodes(model.typed)
    compiled = {position: plans[node.index][0] for position, node in enumerate(graph.nodes) if node.index in plans}
    choices = assign(graph, {name: _capability(item, model) for name, item in opened.items()}, compiled)

    fallback = describe_fallback(graph, choices)
    if not settings.cpu_fallback and any(choice.provider == CPU for choice in choices):
        causes = [f"{name} cannot be used: {cause}" for name, cause in failures.items()] + [fallback] * bool(fallback)
        raise ProviderError(
            f"{DISABLE_CPU_FALLBACK} is set, and nodes would run on {CPU}. "
            + (" ".join(causes) or "No other provider comes before it.")
            + "\nRemove that session entry to let them."
        )

    partitions = split(graph, choices)
    # The CPU's partitions come first, so that an invalid model is refused before a long compile.
    steps: dict[int, Step] = {
        number: CpuStep(partition.graph, settings, model, shares_model=len(partitions) > 1)
        for number, partition in enumerate(partitions)
        if partition.provider == CPU
    }
    for number, partition in enumerate(partitions):
        if partition.provider != CPU:
            part, plan, first = partition.graph, None, partition.graph.nodes[0]
            if first.index in plans:
                part, plan = replace(part, inputs=first.inputs, outputs=first.outputs), plans[first.index][1]
                _refuse_constant_inputs(part)
            steps[number] = _blaming(partition.provider, ProviderStep, part, opened[partition.provider], model, plan)

    placement = place(model.file_nodes, graph, choices, next(iter(opened), CPU))
    if failures and not opened:
        reason = "; ".join(f"{name}: {cause}" for name, cause in failures.items())
        placement = tuple(replace(item, reason=reason) for item in placement)
    return Built(Pipeline(graph, [steps[number] for number in sorted(steps)]), placement, fallback)


def _capability(opened: Opened, model: Model) -> Capability:
    provider = opened.provider
    return lambda graph: _blaming(provider.name, provider.get_capability, model.digester.stamp(graph))


def _blaming(provider: str, call: Callable[_P, _T], *arguments: _P.args, **keywords: _P.kwargs) -> _T:
    try:
        return call(*arguments, **keywords)
    except (CompileError, ProviderError) as error:
        failure = ProviderFailedError(str(error))
        failure.provider = provider
        raise failure from error


def _refuse_constant_inputs(graph: Graph) -> None:
    if graph.constants:
        raise ModelError(
            f"The compiled model was edited: its compiled part now reads the constants {list(graph.constants)}. "
            "Edit the original model, and compile that."
        )
