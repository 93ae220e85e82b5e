"""Finds the dimension overrides and the weights in an onnxruntime.SessionOptions, which cannot list them."""

import threading
from dataclasses import replace
from typing import Any

import onnxruntime

from rocm_ep._base.errors import InputError
from rocm_ep._graph.loaded import Model
from rocm_ep._plan.element_types import ELEMENT_TYPES, has_element_type
from rocm_ep._session import probe_model
from rocm_ep._session.entries import WRITE_CONTEXTS
from rocm_ep._session.probe_model import (
    FLOAT,
    LEAST_LOGGING,
    SPARE,
    UNSET,
    graph_output,
    initializer,
    load_probe,
    open_probe,
)
from rocm_ep._session.settings import Settings, load_cancelled
from rocm_ep._session.value import unwrap

_DENOTATIONS = (
    *("DATA_BATCH", "DATA_CHANNEL", "DATA_TIME", "DATA_FEATURE"),
    *("FILTER_IN_CHANNEL", "FILTER_OUT_CHANNEL", "FILTER_SPATIAL"),
)
_SIZES = "rocm-ep sizes"
# How onnxruntime refuses a model that lacks what add_external_initializers, or its form for files, replaces.
_EXTERNAL_WEIGHTS_SIGNS = ("ReplaceInitializedTensor", "InjectExternalInitializers")

_lock = threading.Lock()


def with_hidden_settings(settings: Settings, options: Any, model: Model) -> Settings:
    """`settings` themselves, if `options` hide nothing that bears on the model."""
    try:
        return _examine(settings, _harmless_copy(options, settings), model)
    except Exception as error:  # onnxruntime's errors share no base
        if type(error).__name__ == "ModelLoadCanceled":
            raise load_cancelled() from None
        if _is_about_external_weights(error):
            raise InputError(
                "External initializers cannot be read back from onnxruntime.SessionOptions. "
                "Add them to a rocm_ep.SessionOptions."
            ) from None
        note = f"Any initializer or dimension override in onnxruntime.SessionOptions (which fail with: {error})"
        return replace(settings, ignored=(*settings.ignored, note))


def _harmless_copy(options: Any, settings: Settings) -> Any:
    """A session hands out a copy of its options. Only profiling writes a file before it is initialised."""
    with _lock:
        is_profiling, options.enable_profiling = options.enable_profiling, False
        try:
            copy = load_probe([probe_model.spare_output()], options).session_options
        finally:
            options.enable_profiling = is_profiling
    copy.optimized_model_filepath, copy.log_severity_level = "", LEAST_LOGGING
    copy.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if "session.intra_op_thread_affinities" not in settings.entries:
        copy.intra_op_num_threads = 1
    if settings.entries.get(WRITE_CONTEXTS) == "1":
        copy.add_session_config_entry(WRITE_CONTEXTS, "0")
    return copy


def _examine(settings: Settings, options: Any, model: Model) -> Settings:
    graph = model.declared
    dims = (dim for name in graph.inputs for dim in graph.types[name].shape or ())
    dim_names = sorted({dim for dim in dims if isinstance(dim, str)})
    types = {name: ELEMENT_TYPES[item.dtype] for name, item in graph.constants.items() if has_element_type(item.dtype)}
    types[SPARE] = FLOAT
    parts = [initializer(name, code) + graph_output(name, code) for name, code in types.items()]
    probe = open_probe([probe_model.sized_input(_SIZES, dim_names, _DENOTATIONS), *parts], options)
    if model.folder.locations:
        _look_for_files(options)

    sizes = probe.inputs_meta[0].shape
    by_name = {name: size for name, size in zip(dim_names, sizes, strict=False) if isinstance(size, int)}
    denoted = zip(_DENOTATIONS, sizes[len(dim_names) :], strict=True)
    by_denotation = {name: size for name, size in denoted if isinstance(size, int)}
    values = zip(types, probe.run_with_ort_values({}, list(types), None), strict=True)
    weights = tuple(
        (name, unwrap(onnxruntime.OrtValue(value)).copy()) for name, value in values if tuple(value.shape()) != UNSET
    )
    if not (by_name or by_denotation or weights):
        return settings
    return replace(settings, sizes_by_name=by_name, sizes_by_denotation=by_denotation, weights=weights)


def _look_for_files(options: Any) -> None:
    """It fails in any case, and the error says whether files were given in memory."""
    try:
        open_probe([probe_model.external_initializer(SPARE, SPARE), graph_output(SPARE, FLOAT)], options)
    except Exception as error:
        if _is_about_external_weights(error):
            raise


def _is_about_external_weights(error: Exception) -> bool:
    return any(sign in str(error) for sign in _EXTERNAL_WEIGHTS_SIGNS)
