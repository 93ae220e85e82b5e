"""Partitions, ready to run."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rocm_ep._base.errors import NeedsInputShapesError
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.mapping import private_copy
from rocm_ep._graph.model import Graph, ValueType
from rocm_ep._graph.unchanged import files_of, reading
from rocm_ep._runtime.profile.recorder import Recording, recording_partition
from rocm_ep._runtime.registry import Compiled, DeviceArray, Executable, Memory, Provider
from rocm_ep._runtime.registry.host import wants_tuning
from rocm_ep._runtime.service import CompileService, InputPattern, compile_for_inputs, declared_patterns, fits
from rocm_ep._session.providers import CPU, GPU_PROVIDERS
from rocm_ep._session.settings import Settings
from rocm_ep._session.supervision import Supervision
from rocm_ep._session.value import to_host

if TYPE_CHECKING:
    from rocm_ep._compiler.lowered import Lowered
    from rocm_ep._runtime.cpu import CpuPartition


class ProviderRunner:
    """A partition on a provider library. If it needs its inputs' ranks, it is compiled for each set that arrives."""

    def __init__(
        self, graph: Graph, provider: Provider, model: Model, service: CompileService, supervision: Supervision
    ) -> None:
        """Call `load` or `compile` next."""
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self.provider, self.stream = provider, provider.user_stream
        self._graph, self._model, self._service, self._supervision = graph, model, service, supervision
        self._lock = threading.Lock()
        self._plans: list[tuple[Sequence[InputPattern], Executable]] = []
        self.executable: Executable | None = None  # for the inputs as declared; None where it must wait for them
        self.last_executable: Executable | None = None

    def load(self, plan: memoryview) -> None:
        """A compiled model's plan is the only one that there can be, so it gets all inputs."""
        self._start_with([InputPattern()] * len(self.inputs), self.provider.load(plan, len(self.outputs)))

    def compile(self, lowered: "Lowered | None") -> None:
        with suppress(NeedsInputShapesError):
            self._start_with(declared_patterns(self._graph), self._compile(self._graph, lowered))

    @property
    def executables(self) -> list[Executable]:
        return [executable for _, executable in self._plans]

    def run(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        should_stop: Callable[[], bool] | None,
        recording: Recording | None,
    ) -> list[Any]:
        """Each of `outputs` is an array to fill, or the Memory in which to allocate one."""
        inputs = [value if self.can_reach(value) else value.numpy() for value in inputs]
        shapes = [getattr(value, "shape", ()) for value in inputs]  # the executable refuses what is no array
        executable = self.last_executable = self._find(shapes) or self._compile_for(inputs, shapes)
        on_host = all(output is Memory.HOST for output in outputs) and all(type(v) is np.ndarray for v in inputs)
        if on_host and not self.stream and recording is None and should_stop is None:
            return executable.run(inputs)
        with recording_partition(recording, self.provider.name, self.provider.target, self._graph.nodes) as timed:
            return executable.run_bound(inputs, outputs, self.stream, should_stop, timed)

    def can_reach(self, value: Any) -> bool:
        return not isinstance(value, DeviceArray) or value.provider.library is self.provider.library

    def _start_with(self, patterns: Sequence[InputPattern], executable: Executable) -> None:
        self._plans.append((patterns, executable))
        self.executable = self.last_executable = executable

    def _find(self, shapes: Sequence[tuple[int, ...]]) -> Executable | None:
        for patterns, executable in self._plans:
            if fits(patterns, shapes):
                return executable
        return None

    def _compile_for(self, inputs: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> Executable:
        with self._lock:
            if (executable := self._find(shapes)) is None:
                dtypes = [value.dtype for value in inputs]
                patterns, executable = compile_for_inputs(self._graph, dtypes, shapes, self._compile_narrowed)
                self._plans.append((patterns, executable))
            return executable

    def _compile_narrowed(self, graph: Graph) -> Executable:
        graph = self._model.digester.stamp(graph)
        if graph.digest == self._graph.digest:  # `compile` has tried it, and the cache keeps no refusals
            raise NeedsInputShapesError
        return self._compile(graph)

    def _compile(self, graph: Graph, lowered: "Lowered | None" = None) -> Executable:
        # The executable must keep neither this runner nor the lowering alive.
        provider, service, folder = self.provider, self._service, self._model.folder
        progress = self._supervision.progress

        def compile_graph(complete: bool = True, lowered: "Lowered | None" = None) -> Compiled:
            # Our compiler looks at the files itself, and only if the cache has no plan.
            with nullcontext() if provider.name in GPU_PROVIDERS else folder.reading():
                return provider.compile(graph, service, complete=complete, progress=progress, lowered=lowered)

        compiled = compile_graph(False, lowered)
        if wants_tuning(provider.options):
            from rocm_ep._runtime.tuner.executable import TuningExecutable

            return TuningExecutable(provider, compiled, graph, compile_graph, progress, self._supervision.campaign)
        return Executable(provider, compiled, len(graph.outputs), compile_graph)


class CpuRunner:
    """A partition on onnxruntime. If a custom operator hides an input's type, the first run shows it."""

    def __init__(self, graph: Graph, settings: Settings, model: Model, *, shares_model: bool) -> None:
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self._graph, self._settings, self._model, self._shares_model = graph, settings, model, shares_model
        self._lock = threading.Lock()
        untyped = [name for name in graph.inputs if not graph.types[name].description]
        if untyped:  # their file may change before that run
            self._graph = replace(graph, constants={name: private_copy(a) for name, a in graph.constants.items()})
        self._partition = None if untyped else self._open({})

    def run(self, inputs: Sequence[Any], run_options: Any, recording: Recording | None) -> list[Any]:
        inputs = [to_host(value) for value in inputs]
        if self._partition is None:
            with self._lock:
                self._partition = self._partition or self._open(dict(zip(self.inputs, inputs, strict=True)))
        with recording_partition(recording, CPU, "cpu", self._graph.nodes):
            return self._partition.run(inputs, run_options)

    def _open(self, values: Mapping[str, Any]) -> "CpuPartition":
        from rocm_ep._graph.value_types import describe_value
        from rocm_ep._runtime.cpu import CpuPartition

        types = dict(self._graph.types)
        for name, value in values.items():
            if not types[name].description:
                types[name] = ValueType(getattr(value, "dtype", None), None, describe_value(value))
        options = self._settings.for_cpu(shares_model=self._shares_model)
        with reading(files_of(self._graph)):
            return CpuPartition(replace(self._graph, types=types), options, self._model.declared.inputs)


Runner = ProviderRunner | CpuRunner
