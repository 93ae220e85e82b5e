"""Runs one case through stock onnxruntime and the plugin, and judges it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime

from rocm_ep._base.errors import ProviderError
from rocm_ep._plugin.registration import PLUGIN_NAMES, register
from rocm_ep._runtime.cpu.values import is_extended, to_ort_value, view_ort_value
from rocm_ep._session.providers import CPU
from rocm_ep._session.settings import DISABLE_CPU_FALLBACK
from rocm_ep._tools.conformance.cases import ConformanceCase
from rocm_ep._tools.conformance.verdicts import CaseResult, judge_outputs, refused

_FATAL_ONLY = 4


def judge_through_plugin(case: ConformanceCase, provider: str, options: Mapping[str, str]) -> CaseResult:
    """A case is refused only if onnxruntime fails in the same way without the plugin. Any other failure is raised."""
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    if (name := register()) != PLUGIN_NAMES[provider]:
        raise ProviderError(f"The plugin serves {name}, and not {provider}.")
    ours, reasons = [(name, dict(options))], ""
    try:
        try:
            outputs = _run(case, ours, {DISABLE_CPU_FALLBACK: "1"})
        except Exception as error:
            if "fallback to CPU EP has been explicitly disabled" not in str(error):
                raise
            outputs, reasons = _run(case, ours, {}), "onnxruntime ran part of it"
    except Exception as error:  # onnxruntime's errors share no base
        if name not in str(error) and _fails_on_cpu(case, error):
            return refused(case, error)
        raise
    return judge_outputs(case, outputs, reasons)


def _fails_on_cpu(case: ConformanceCase, original: Exception) -> bool:
    try:
        _run(case, [CPU], {})
    except Exception as error:
        # With a GPU provider in the list, an operator that has no kernel is reported from another place.
        lacks_kernel = type(error).__name__ == "NotImplemented" and "Provider type for" in str(original)
        return lacks_kernel or type(error) is type(original)
    return False


def _run(case: ConformanceCase, providers: Sequence[Any], entries: Mapping[str, str]) -> list[list[Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    session = onnxruntime.InferenceSession(case.model, options, providers, enable_fallback=0)
    names, results = [item.name for item in session.get_inputs()], []
    for inputs, expected in case.data:
        feeds = dict(zip(names, inputs, strict=False))
        if any(isinstance(value, np.ndarray) and is_extended(value.dtype) for value in (*inputs, *expected)):
            values = session.run_with_ort_values(None, {name: to_ort_value(value) for name, value in feeds.items()})
            results.append([view_ort_value(value).copy() for value in values])
        else:
            results.append(session.run(None, feeds))
    return results
