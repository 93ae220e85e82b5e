"""What a session takes from its SessionOptions. Later changes to those do not reach it."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rocm_ep._base.errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._graph.overrides import Overrides
from rocm_ep._runtime.profile.recorder import Recorder
from rocm_ep._session.entries import (
    CONTEXT_PATH,
    DATA_FOLDER,
    DISABLE_CPU_FALLBACK,
    KNOWN,
    SPINNING,
    describe_ignored,
    goes_to_the_cpu,
)

__all__ = ["DISABLE_CPU_FALLBACK", "Settings", "is_ours", "load_cancelled", "read_settings"]

_ERRORS_ONLY = 3
_CPU_ATTRIBUTES = (
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "execution_mode",
    "execution_order",
    "graph_optimization_level",
    "inter_op_num_threads",
    "intra_op_num_threads",
    "log_severity_level",
    "log_verbosity_level",
    "logid",
    "use_deterministic_compute",
    "use_per_session_threads",
)


@dataclass(frozen=True)
class Settings:
    entries: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    sizes_by_name: Mapping[str, int] = field(default_factory=dict)
    sizes_by_denotation: Mapping[str, int] = field(default_factory=dict)
    operator_libraries: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # settings that are made, and have no effect here
    recorder: Recorder | None = None  # where enable_profiling is set
    # Released pickles lack these, so their defaults are plain.
    weights: tuple[tuple[str, Array], ...] = ()  # in place of the initializers of these names
    files: tuple[tuple[str, bytes], ...] = ()  # in place of the external data at these locations

    def overrides(self) -> Overrides:
        return Overrides(dict(self.weights), dict(self.files))

    def data_folder(self, source: object) -> str | None:
        """A compiled model that is given as bytes may say where it was."""
        path = self.entries.get(CONTEXT_PATH) if not isinstance(source, str | os.PathLike) else None
        return self.entries.get(DATA_FOLDER) or (str(Path(path).parent) if path else None)

    @property
    def cpu_fallback(self) -> bool:
        return self.entries.get(DISABLE_CPU_FALLBACK) != "1"

    @property
    def quiet(self) -> bool:
        return bool(self.attributes.get("log_severity_level", 0) >= _ERRORS_ONLY)

    def to_options(self) -> Any:
        """New rocm_ep.SessionOptions that give these settings, profiling apart."""
        from rocm_ep._session.options import SessionOptions

        options = self._fill(SessionOptions(), self.entries)
        for name, size in self.sizes_by_name.items():
            options.add_free_dimension_override_by_name(name, size)
        for denotation, size in self.sizes_by_denotation.items():
            options.add_free_dimension_override_by_denotation(denotation, size)
        options._weights, options._files = dict(self.weights), dict(self.files)
        return options

    def for_cpu(self, *, shares_model: bool) -> Any:
        """New onnxruntime.SessionOptions, for one partition."""
        import onnxruntime

        # Each partition has threads of its own, which must not spin while another partition runs.
        entries = {SPINNING: "0", **self.entries} if shares_model else self.entries
        own = {key: value for key, value in entries.items() if goes_to_the_cpu(key)}
        return self._fill(onnxruntime.SessionOptions(), own)

    def _fill(self, options: Any, entries: Mapping[str, str]) -> Any:
        for name, value in self.attributes.items():
            setattr(options, name, value)
        for key, value in entries.items():
            options.add_session_config_entry(key, value)
        for path in self.operator_libraries:
            options.register_custom_ops_library(path)
        return options


def read_settings(options: Any) -> Settings:
    """`options` are ours, onnxruntime's, or None."""
    if options is None:
        return Settings()
    if not hasattr(options, "get_session_config_entry"):
        raise InputError(
            f"sess_options must be SessionOptions, not {type(options).__name__}. Pass providers as providers=[...]."
        )
    entries = dict(getattr(options, "_entries", {}))
    for key in () if is_ours(options) else sorted(KNOWN):  # onnxruntime's own cannot list their entries
        with contextlib.suppress(RuntimeError):  # it is not set
            entries[key] = options.get_session_config_entry(key)
    if entries.get(DISABLE_CPU_FALLBACK, "0") not in ("0", "1"):
        raise InputError(f"{DISABLE_CPU_FALLBACK} is {entries[DISABLE_CPU_FALLBACK]!r}. Set it to '0' or '1'.")
    unused = {
        "SessionOptions.optimized_model_filepath": options.optimized_model_filepath,
        "A provider that was added to SessionOptions": options.has_providers(),
        "SessionOptions.set_ep_context_data_read_func": getattr(options, "_reads_contexts", False),
    }
    ignored = [*(name for name, is_set in unused.items() if is_set), *map(describe_ignored, entries, entries.values())]
    return Settings(
        entries,
        {name: getattr(options, name) for name in _CPU_ATTRIBUTES},
        dict(getattr(options, "_sizes_by_name", {})),
        dict(getattr(options, "_sizes_by_denotation", {})),
        tuple(getattr(options, "_operator_libraries", ())),
        tuple(filter(None, ignored)),
        Recorder(options.profile_file_prefix) if options.enable_profiling else None,
        tuple((name, array.copy()) for name, array in getattr(options, "_weights", {}).items()),
        tuple((name, bytes(data)) for name, data in getattr(options, "_files", {}).items()),
    )


def is_ours(options: Any) -> bool:
    return hasattr(options, "_entries")


def load_cancelled() -> InputError:
    return InputError("Loading the model was cancelled, with SessionOptions.set_load_cancellation_flag.")
