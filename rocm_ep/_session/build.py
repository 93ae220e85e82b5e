"""Takes a model to a pipeline: asks the providers, partitions, and compiles."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rocm_ep._base.errors import CompileError, ModelError, ProviderError
from rocm_ep._compiler import Capability
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.compiled_model.contexts import EpContext, expand_contexts, usable_plans
from rocm_ep._runtime.partition import CPU, Placement, describe_fallback, partition_model, place
from rocm_ep._runtime.service import CompileService
from rocm_ep._session.entries import DISABLE_CPU_FALLBACK
from rocm_ep._session.pipeline import Pipeline
from rocm_ep._session.providers import Opened
from rocm_ep._session.runners import CpuRunner, ProviderRunner, Runner
from rocm_ep._session.settings import Settings
from rocm_ep._session.supervision import Supervision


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
    contexts: Mapping[int, EpContext],
    opened: Mapping[str, Opened],
    failures: Mapping[str, str],
    settings: Settings,
    supervision: Supervision,
) -> Built:
    """`failures` says why each provider that was asked for, and is not in `opened`, cannot be used."""
    plans = usable_plans(contexts, [item.provider for item in opened.values()])
    model = expand_contexts(model, {index: context for index, context in contexts.items() if index not in plans})
    service = CompileService()

    def ask(name: str, graph: Graph) -> Capability:
        with _blaming(name):
            return opened[name].provider.get_capability(graph, service)

    compiled = {index: provider for index, (provider, _) in plans.items()}
    cut = partition_model(model, {name: functools.partial(ask, name) for name in opened}, compiled)
    graph, partitions = cut.graph, cut.partitions

    fallback = describe_fallback(graph, cut.assignments)
    if not settings.cpu_fallback and any(partition.provider == CPU for partition in partitions):
        causes = [f"{name} cannot be used: {cause}" for name, cause in failures.items()] + [fallback] * bool(fallback)
        raise ProviderError(
            f"{DISABLE_CPU_FALLBACK} is set, and nodes would run on {CPU}. "
            + (" ".join(causes) or "No other provider comes before it.")
            + "\nRemove that session entry to let them."
        )

    # The CPU's partitions come first, so that an invalid model is refused before a long compile.
    runners: dict[int, Runner] = {
        number: CpuRunner(partition.graph, settings, model, shares_model=len(partitions) > 1)
        for number, partition in enumerate(partitions)
        if partition.provider == CPU
    }
    for number, partition in enumerate(partitions):
        if partition.provider != CPU:
            part, first = partition.graph, partition.graph.nodes[0]
            if first.index in plans:
                part = replace(part, inputs=first.inputs, outputs=first.outputs)
                _refuse_constant_inputs(part)
            runner = ProviderRunner(part, opened[partition.provider].provider, model, service, supervision)
            with _blaming(partition.provider):
                if first.index in plans:
                    runner.load(plans[first.index][1])
                else:
                    runner.compile(cut.lowering_of(partition))
            runners[number] = runner

    placement = place(model.file_nodes, graph, cut.assignments, next(iter(opened), CPU))
    if failures and not opened:
        reason = "; ".join(f"{name}: {cause}" for name, cause in failures.items())
        placement = tuple(replace(item, reason=reason) for item in placement)
    return Built(Pipeline(graph, [runners[number] for number in sorted(runners)]), placement, fallback)


@contextmanager
def _blaming(provider: str) -> Iterator[None]:
    try:
        yield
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
