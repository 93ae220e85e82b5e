"""What a session takes from its SessionOptions. Later changes to those do not reach it."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rocm_ep._base.errors import InputError
from rocm_ep._runtime.profile.recorder import Recorder

DISABLE_CPU_FALLBACK = "session.disable_cpu_ep_fallback"
DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_SPINNING = "session.intra_op.allow_spinning"
_WRITE_CONTEXTS = "ep.context_enable"
_ERRORS_ONLY = 3

# onnxruntime's own SessionOptions cannot list its entries, so it is asked for these.
_KNOWN_ENTRIES = (
    DISABLE_CPU_FALLBACK,
    DATA_FOLDER,
    _SPINNING,
    _WRITE_CONTEXTS,
    "session.inter_op.allow_spinning",
    "session.intra_op_thread_affinities",
    "session.disable_prepacking",
    "session.set_denormal_as_zero",
)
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
        return options

    def for_cpu(self, *, shares_model: bool) -> Any:
        """New onnxruntime.SessionOptions, for one partition."""
        import onnxruntime

        # Each partition has threads of its own, which must not spin while another partition runs.
        entries = {_SPINNING: "0", **self.entries} if shares_model else self.entries
        own = {key: value for key, value in entries.items() if key != DATA_FOLDER and not key.startswith("ep.")}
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
    for key in _KNOWN_ENTRIES:
        with contextlib.suppress(RuntimeError):  # it is not set
            entries[key] = options.get_session_config_entry(key)
    if entries.get(DISABLE_CPU_FALLBACK, "0") not in ("0", "1"):
        raise InputError(f"{DISABLE_CPU_FALLBACK} is {entries[DISABLE_CPU_FALLBACK]!r}. Set it to '0' or '1'.")
    ignored = {
        "optimized_model_filepath": options.optimized_model_filepath,
        _WRITE_CONTEXTS: entries.get(_WRITE_CONTEXTS) == "1",
    }
    return Settings(
        entries,
        {name: getattr(options, name) for name in _CPU_ATTRIBUTES},
        dict(getattr(options, "_sizes_by_name", {})),
        dict(getattr(options, "_sizes_by_denotation", {})),
        tuple(getattr(options, "_operator_libraries", ())),
        tuple(name for name, is_set in ignored.items() if is_set),
        Recorder(options.profile_file_prefix) if options.enable_profiling else None,
    )
