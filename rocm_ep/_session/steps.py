"""Partitions, ready to run."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rocm_ep._base.errors import ModelError, NeedsInputShapesError
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.model import Graph, ValueType
from rocm_ep._runtime.partition import with_input_shapes
from rocm_ep._runtime.profile.recorder import recording_partition
from rocm_ep._runtime.registry import Compiled, DeviceArray, Executable, Memory
from rocm_ep._runtime.registry.host import wants_tuning
from rocm_ep._runtime.registry.stopping import stop_check
from rocm_ep._runtime.registry.timing import launch_reporter
from rocm_ep._session.progress import current_progress
from rocm_ep._session.providers import CPU, Opened
from rocm_ep._session.settings import Settings
from rocm_ep._session.value import to_host

if TYPE_CHECKING:
    from rocm_ep._runtime.cpu import CpuPartition


class ProviderStep:
    """A partition on a provider library. If it needs its inputs' ranks, it is compiled for each set that arrives."""

    def __init__(self, graph: Graph, opened: Opened, model: Model, plan: memoryview | None = None) -> None:
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self.provider, self.stream = opened.provider, opened.provider.user_stream
        self._graph, self._model = graph, model
        self._lock = threading.Lock()
        self._by_shapes: dict[Hashable, Executable | None] = {}
        # None where it waits for inputs.
        self.executable = self._try_compile(graph) if plan is None else self.provider.load(plan, len(graph.outputs))
        self.last_executable = self.executable
        shapes = [graph.types[name].shape for name in graph.inputs] if plan is None else []
        self._assumed_ranks = [(position, len(shape)) for position, shape in enumerate(shapes) if shape is not None]

    @property
    def executables(self) -> list[Executable]:
        return [executable for executable in (self.executable, *list(self._by_shapes.values())) if executable]

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        """Each of `outputs` is an array to fill, or the Memory in which to allocate one."""
        inputs = [value if self.can_reach(value) else value.numpy() for value in inputs]
        executable = self.executable
        # A rank inferred from a stale declaration inside a subgraph can be wrong.
        if executable is None or any(len(inputs[position].shape) != rank for position, rank in self._assumed_ranks):
            executable = self._executable_for(inputs)
        self.last_executable = executable
        on_host = all(output is Memory.HOST for output in outputs) and all(type(v) is np.ndarray for v in inputs)
        with recording_partition(self.provider.name, self.provider.target, self._graph.nodes):
            if on_host and not self.stream and not launch_reporter() and not stop_check():
                return executable.run(inputs)
            return executable.run_bound(inputs, outputs, self.stream)

    def can_reach(self, value: Any) -> bool:
        return not isinstance(value, DeviceArray) or value.provider.library is self.provider.library

    def _executable_for(self, inputs: Sequence[Any]) -> Executable:
        # Ranks alone come first, or a list of token ids would be compiled for each of its lengths.
        ranks = tuple((None,) * len(value.shape) for value in inputs)
        lengths = tuple(
            value.shape if len(value.shape) == 1 and value.dtype.kind in "iu" else rank
            for value, rank in zip(inputs, ranks, strict=True)
        )
        for shapes in (ranks, lengths):
            if shapes not in self._by_shapes:
                with self._lock:
                    if shapes not in self._by_shapes:
                        self._by_shapes[shapes] = self._try_compile(with_input_shapes(self._graph, shapes))
            if executable := self._by_shapes[shapes]:
                return executable
        raise ModelError(
            f"{self.provider.name} cannot tell the rank of a value from the shapes of {list(self.inputs)}. "
            "Run this model on CPUExecutionProvider."
        )

    def _try_compile(self, graph: Graph) -> Executable | None:
        provider, folder = self.provider, self._model.folder  # the executable must not keep this step alive
        folder.check_unchanged()
        graph = self._model.digester.stamp(graph)

        def compile_again(complete: bool = True) -> Compiled:
            folder.check_unchanged()
            return provider.compile(graph, complete=complete, progress=current_progress.get())

        try:
            compiled = provider.compile(graph, progress=current_progress.get())
        except NeedsInputShapesError:
            return None
        if wants_tuning(provider.options):
            from rocm_ep._runtime.tuner.executable import TuningExecutable

            return TuningExecutable(provider, compiled, graph, compile_again, current_progress.get)
        return Executable(provider, compiled, len(graph.outputs), compile_again)


class CpuStep:
    """A partition on onnxruntime. If a custom operator hides an input's type, the first run shows it."""

    def __init__(self, graph: Graph, settings: Settings, model: Model, *, shares_model: bool) -> None:
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self._graph, self._settings, self._model, self._shares_model = graph, settings, model, shares_model
        self._lock = threading.Lock()
        untyped = [name for name in graph.inputs if not graph.types[name].description]
        self._partition = None if untyped else self._open({})

    def run(self, inputs: Sequence[Any], run_options: Any) -> list[Any]:
        inputs = [to_host(value) for value in inputs]
        if self._partition is None:
            with self._lock:
                self._partition = self._partition or self._open(dict(zip(self.inputs, inputs, strict=True)))
        with recording_partition(CPU, "cpu", self._graph.nodes):
            return self._partition.run(inputs, run_options)

    def _open(self, values: Mapping[str, Any]) -> "CpuPartition":
        from rocm_ep._graph.value_types import describe_value
        from rocm_ep._runtime.cpu import CpuPartition

        self._model.folder.check_unchanged()
        types = dict(self._graph.types)
        for name, value in values.items():
            if not types[name].description:
                types[name] = ValueType(getattr(value, "dtype", None), None, describe_value(value))
        options = self._settings.for_cpu(shares_model=self._shares_model)
        return CpuPartition(replace(self._graph, types=types), options, self._model.declared.inputs)


Step = ProviderStep | CpuStep
