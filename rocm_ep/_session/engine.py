"""A model on one list of providers. InferenceSession swaps it whole, so a run never sees half of a change."""

import functools
import inspect
import logging
import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rocm_ep._graph.loaded import Model
from rocm_ep._runtime.compiled_model.contexts import EpContext, with_compiled_options
from rocm_ep._runtime.profile.recorder import recording_run
from rocm_ep._runtime.registry import Memory
from rocm_ep._session.build import Built, ProviderFailedError, build
from rocm_ep._session.pipeline import Destination, Pipeline
from rocm_ep._session.providers import CPU, GPU_PROVIDERS, Requests, open_requested
from rocm_ep._session.runners import CpuRunner, ProviderRunner
from rocm_ep._session.settings import Settings
from rocm_ep._session.signature import Signature
from rocm_ep._session.standing_run import DirectRoute, StandingRun
from rocm_ep._session.supervision import Supervision

if TYPE_CHECKING:
    from rocm_ep._session.run_settings import RunOptionsReader, RunSettings

_log = logging.getLogger("rocm_ep")
_SHAPES_REMEMBERED = 4096
_NO_DESTINATIONS: Mapping[str, Destination] = {}


class Engine:
    def __init__(
        self,
        model: Model,
        contexts: Mapping[int, EpContext],
        signature: Signature,
        requests: Requests,
        settings: Settings,
        supervision: Supervision,
        *,
        survives_failure: bool,
    ) -> None:
        self._model, self._contexts, self._signature, self._settings = model, contexts, signature, settings
        self._supervision = supervision
        self.opened, self._failures = open_requested(with_compiled_options(requests, contexts))
        with model.folder.reading():
            built = self._build_first(survives_failure)
        self.gpus = [item.provider for name, item in self.opened.items() if name in GPU_PROVIDERS]
        self.placement = built.placement
        self.options = {name: dict(item.options) for name, item in self.opened.items()} | {CPU: requests.get(CPU, {})}
        for name, cause in self._failures.items():
            _warn_caller(f"{name} cannot be used, so {next(iter(self.options))} takes over. {cause}")
        if built.fallback and not settings.quiet:
            _log.warning("Part of the model runs on the CPU. %s\nget_placement() lists every node.", built.fallback)

        self._pipeline = self._last_pipeline = built.pipeline
        # Feeding an initializer, or a tensor for a declared scalar, changes the graph. The key is the names so fed.
        self._pipelines = {frozenset[str](): built.pipeline}
        self._scalars = [name for name, known in signature.inputs.items() if known.shape == ()]
        self._lock = threading.Lock()
        self._prepare_direct_runs()

    def run(self, names: Sequence[str] | None, feeds: Mapping[str, Any], run_options: Any) -> list[Any]:
        """Where one provider has the whole model, arrays like those of an earlier run go straight to it."""
        if (
            self._direct is not None
            and type(feeds) is dict
            and len(feeds) == self._input_count
            and (names is None or (type(names) is list and names == self._output_names))
        ):
            arrays = []
            for name, dtype, valid_shapes in self._direct_inputs:
                array = feeds.get(name)
                if type(array) is not np.ndarray or array.dtype != dtype or array.shape not in valid_shapes:
                    break
                arrays.append(array)
            else:
                self._last_pipeline = self._pipeline
                if run_options is None:
                    return self._direct(arrays[: self._used_count])
                if (settings := self._run_options.read(run_options)) is None:
                    return self._direct_bound(
                        arrays[: self._used_count], self._on_host, 0, lambda: bool(run_options.terminate)
                    )
                return self._run_with(settings, names, feeds, _NO_DESTINATIONS)
        return self.run_to(names, feeds, _NO_DESTINATIONS, run_options)

    def run_standing(self, standing: StandingRun, run_options: Any) -> list[Any] | None:
        """None if it must go through `run_to`."""
        if run_options is not None and self._run_options.read(run_options):
            return None
        self._last_pipeline = self._pipeline
        return standing.run(None if run_options is None else lambda: bool(run_options.terminate))

    def run_to(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        destinations: Mapping[str, Destination],
        run_options: Any,
    ) -> list[Any]:
        if run_options is not None and (settings := self._run_options.read(run_options)):
            return self._run_with(settings, names, feeds, destinations)
        return self._run_pipeline(names, feeds, destinations, run_options)

    @functools.cached_property
    def _run_options(self) -> "RunOptionsReader":
        from rocm_ep._session.run_settings import RunOptionsReader

        return RunOptionsReader(self._signature.overridable, quiet=self._settings.quiet)

    def _run_with(
        self,
        settings: "RunSettings",
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        destinations: Mapping[str, Destination],
    ) -> list[Any]:
        if isinstance(feeds, Mapping):
            feeds = {**feeds, **settings.adapter_weights}  # which win, as in onnxruntime
        values = self._signature.check_feeds(feeds, self.gpus)
        uses_cpu = any(isinstance(runner, CpuRunner) for runner in self._pipeline_for(values).runners)
        with settings.for_cpu() if uses_cpu else nullcontext(settings.options) as options:
            outputs = self._run_pipeline(names, values, destinations, options)
        settings.shrink(self.gpus)
        return outputs

    def _run_pipeline(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        destinations: Mapping[str, Destination],
        run_options: Any,
    ) -> list[Any]:
        names = self._signature.check_output_names(names)
        values = self._signature.check_feeds(feeds, self.gpus)
        pipeline = self._last_pipeline = self._pipeline_for(values)
        if pipeline is self._pipeline:
            for name, _, valid_shapes in self._direct_inputs:
                if len(valid_shapes) >= _SHAPES_REMEMBERED:
                    valid_shapes.clear()
                valid_shapes.add(values[name].shape)
        with recording_run(self._settings.recorder) as recording:
            return pipeline.run(values, names, destinations, run_options, recording)

    def stats(self) -> dict[str, int]:
        runners = [runner for pipeline in list(self._pipelines.values()) for runner in pipeline.runners]
        executables = [item for runner in runners if isinstance(runner, ProviderRunner) for item in runner.executables]
        last = [
            runner.last_executable for runner in self._last_pipeline.last_runners if isinstance(runner, ProviderRunner)
        ]
        return {
            "kernels_compiled": sum(executable.kernels_compiled for executable in executables),
            "launches": sum(executable.launches for executable in last if executable),
            "arena_bytes": sum(executable.arena_bytes for executable in executables),
        }

    def _build(self, model: Model) -> Built:
        return build(model, self._contexts, self.opened, self._failures, self._settings, self._supervision)

    def _build_first(self, survives_failure: bool) -> Built:
        while True:
            try:
                return self._build(self._model)
            except ProviderFailedError as error:
                if not (survives_failure and self._settings.cpu_fallback):
                    raise (error.__cause__ or error) from None
                del self.opened[error.provider]
                self._failures[error.provider] = str(error)

    def _pipeline_for(self, values: Mapping[str, Any]) -> Pipeline:
        changed = [name for name in self._scalars if values[name].shape]
        if len(values) > self._input_count:
            changed += (name for name in values if name in self._signature.overridable)
        if not changed:
            return self._pipeline
        key = frozenset(changed)
        with self._lock:
            if key not in self._pipelines:
                with self._model.folder.reading():
                    built = self._build(self._model.with_inputs(key))
                self._pipelines[key] = built.pipeline
            return self._pipelines[key]

    def _prepare_direct_runs(self) -> None:
        inputs = self._signature.inputs
        self._input_count = len(inputs)
        self._output_names = [name for name, _ in self._signature.outputs]
        self._direct = None
        self.route: DirectRoute | None = None
        self._direct_inputs: list[tuple[str, Any, set[tuple[int, ...]]]] = []
        match self._pipeline.runners:
            case (ProviderRunner(executable=executable) as runner,) if (
                executable
                and self._settings.recorder is None
                and list(runner.outputs) == self._output_names
                and all(known.dtype is not None for known in inputs.values())
            ):
                used, made = ({name: i for i, name in enumerate(ports)} for ports in (runner.inputs, runner.outputs))
                if len(made) == len(runner.outputs):
                    self.route = DirectRoute(executable, runner.stream, self._signature, self.gpus, used, made)
                if runner.stream:
                    return
                names = [*runner.inputs, *(name for name in inputs if name not in runner.inputs)]
                self._direct, self._direct_bound = executable.run, executable.run_bound
                self._on_host = [Memory.HOST] * len(runner.outputs)
                self._direct_inputs = [(name, inputs[name].dtype, set()) for name in names]
                self._used_count = len(runner.inputs)


def _warn_caller(message: str) -> None:
    """Blames the application's line, whichever of our functions it called."""
    level, frame = 1, inspect.currentframe()
    while frame and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
