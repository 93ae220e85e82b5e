"""What a run takes from its RunOptions. onnxruntime's own cannot list their adapters, so a probe is run with them."""

import functools
import logging
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime

from rocm_ep._base.errors import InputError
from rocm_ep._base.threads import try_to_start
from rocm_ep._graph.model import Array, ValueType
from rocm_ep._plan.element_types import ELEMENT_TYPES
from rocm_ep._runtime.registry import Provider
from rocm_ep._session.options import RunOptions
from rocm_ep._session.pipeline import stopped
from rocm_ep._session.probe_model import (
    FLOAT,
    LEAST_LOGGING,
    SPARE,
    UNSET,
    cast,
    graph_input,
    graph_output,
    initializer,
    open_probe,
    spare_output,
)

_SHRINKAGE = "memory.enable_memory_arena_shrinkage"
_WITHOUT_EFFECT = ("disable_synchronize_execution_providers", "gpu_graph_id")
_ARENA = re.compile(r"(cpu|gpu)(?::(\d+))?")
_ATTRIBUTES = ("log_severity_level", "log_verbosity_level", "logid", "only_execute_path_to_fetches")
_USER_DEFINED = 2  # a value of dtype.isbuiltin
_POLL_SECONDS = 0.02

_log = logging.getLogger("rocm_ep")


@dataclass(frozen=True)
class RunSettings:
    """Of a run that has an adapter, or shrinks arenas. The CPU provider would refuse its `options`."""

    options: Any
    adapter_weights: Mapping[str, Array]
    arenas: Sequence[tuple[str, int]]  # to shrink, each a kind of device and its number

    @contextmanager
    def for_cpu(self) -> Iterator[Any]:
        """Plain options, whose `terminate` follows the caller's."""
        plain, is_over = onnxruntime.RunOptions(), threading.Event()
        for name in _ATTRIBUTES:
            setattr(plain, name, getattr(self.options, name))
        if on_cpu := ";".join(f"cpu:{number}" for kind, number in self.arenas if kind == "cpu"):
            plain.add_run_config_entry(_SHRINKAGE, on_cpu)

        def follow() -> None:
            while not is_over.wait(_POLL_SECONDS):
                plain.terminate = self.options.terminate

        try:
            try_to_start(threading.Thread(target=follow, name="rocm-ep-terminate", daemon=True))
            yield plain
        finally:
            is_over.set()

    def shrink(self, gpus: Sequence[Provider]) -> None:
        for provider in gpus:
            if ("gpu", provider.device_id) in self.arenas:
                provider.library.check(provider.library.api.trim(provider.handle))


class RunOptionsReader:
    """For one session."""

    def __init__(self, overridable: Mapping[str, ValueType], *, quiet: bool) -> None:
        self._dtypes = {name: known.dtype for name, known in overridable.items() if known.dtype is not None}
        self._quiet = quiet
        self._warned = set[str]()
        self._foreign_runs = 0

    def read(self, options: Any) -> RunSettings | None:
        """None for options that ask nothing more of the session than to watch `terminate`."""
        if not isinstance(options, onnxruntime.RunOptions):
            raise InputError(f"run_options must be RunOptions, not {type(options).__name__}.")
        if options.terminate:
            raise stopped()
        if not isinstance(options, RunOptions):
            return self._read_foreign(options)
        if options._entries:
            self._warn_of(options._entries)
        if options._adapters_alone is None and _SHRINKAGE not in options._entries:
            return None
        weights = {} if options._adapters_alone is None else self._read_adapters(options._adapters_alone)
        return RunSettings(options, weights, _read_arenas(options._entries.get(_SHRINKAGE, "")))

    def _read_foreign(self, options: Any) -> RunSettings | None:
        self._foreign_runs = runs = self._foreign_runs + 1
        if not runs & (runs - 1):  # ever more seldom, since asking for an absent entry takes as long as a small run
            self._warn_of(_find_entries(options, _WITHOUT_EFFECT))
        try:
            _empty_probe().run([SPARE], {}, options)
        except Exception as error:  # onnxruntime's errors share no base
            if options.terminate:
                raise stopped() from None
            arenas = _read_arenas(_find_entries(options, [_SHRINKAGE]).get(_SHRINKAGE, ""))
            if arenas and "Invalid input name" not in str(error):
                return RunSettings(options, {}, arenas)
            if any(kind == "gpu" for kind, _ in arenas):
                raise InputError(f"For both an adapter and {_SHRINKAGE}, use rocm_ep.RunOptions.") from None
            return RunSettings(options, self._read_adapters(options), arenas)
        return None

    def _read_adapters(self, options: Any) -> dict[str, Array]:
        """Anew for each run, since an adapter may load another file."""
        try:
            arrays = self._adapter_probe.run([SPARE, *map(_result_name, self._dtypes)], {}, options)[1:]
        except Exception as error:
            if options.terminate:
                raise stopped() from None
            raise InputError(
                f"The active adapter does not fit the model, which lets it replace {list(self._dtypes)}: {error}"
            ) from None
        found = zip(self._dtypes.items(), arrays, strict=True)
        return {name: array.astype(dtype, copy=False) for (name, dtype), array in found if array.shape != UNSET}

    @functools.cached_property
    def _adapter_probe(self) -> Any:
        parts = [spare_output()]
        for name, dtype in self._dtypes.items():
            code, result = ELEMENT_TYPES[dtype], _result_name(name)
            shown = FLOAT if np.dtype(dtype).isbuiltin == _USER_DEFINED else code  # which NumPy has, and is exact
            parts += (graph_input(name, code), initializer(name, code))
            parts += (cast(name, result, shown), graph_output(result, shown))
        return open_probe(parts, _probe_options())

    def _warn_of(self, entries: Mapping[str, str]) -> None:
        for key, value in entries.items():
            is_default = key in _WITHOUT_EFFECT and value in ("", "0")
            if key != _SHRINKAGE and not is_default and key not in self._warned and not self._quiet:
                self._warned.add(key)
                _log.warning("The run entry %s has no effect in rocm-ep.", key)


@functools.cache
def _empty_probe() -> Any:
    """It refuses any adapter, and any arena to shrink."""
    options = _probe_options()
    options.enable_cpu_mem_arena = False
    return open_probe([spare_output()], options)


def _result_name(name: str) -> str:
    return f"{name} (rocm-ep)"


def _probe_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, LEAST_LOGGING
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def _find_entries(options: Any, keys: Sequence[str]) -> dict[str, str]:
    entries = {}
    for key in keys:
        with suppress(RuntimeError):  # it is not set
            entries[key] = options.get_run_config_entry(key)
    return entries


def _read_arenas(text: str) -> list[tuple[str, int]]:
    matches = [_ARENA.fullmatch(item) for item in text.split(";") if item]
    if None in matches:
        raise InputError(f"{_SHRINKAGE} is {text!r}. Give a list such as 'cpu:0;gpu:0'.")
    return [(match[1], int(match[2] or 0)) for match in matches if match]
