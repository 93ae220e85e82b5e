"""A partition as an onnxruntime session."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnxruntime

from rocm_ep._base.errors import Error, InputError, ModelError, ProviderError
from rocm_ep._graph.custom_operators import find_custom
from rocm_ep._graph.model import STRING_TENSOR, Graph
from rocm_ep._graph.write import write_model
from rocm_ep._runtime.cpu.opsets import lowest_opsets
from rocm_ep._runtime.cpu.values import is_extended, to_ort_value, view_ort_value

_CPU = "CPUExecutionProvider"
_OPERATORS_SHOWN = 8
_LARGEST_WEIGHT_BYTES = 2**31 - 1  # that onnxruntime takes from memory


class CpuRunError(ProviderError):
    """onnxruntime failed in a run, so the GPU is not to blame."""


class CpuPartition:
    """Safe to run from many threads. It takes over `options`. Only the `checked` inputs' shapes can be relied on."""

    def __init__(self, graph: Graph, options: onnxruntime.SessionOptions, checked: Collection[str] = ()) -> None:
        # A larger weight is fed in each run. It is copied as the others are, since its file may change.
        vast = {name: array.copy() for name, array in graph.constants.items() if array.nbytes > _LARGEST_WEIGHT_BYTES}
        constants = {name: array for name, array in graph.constants.items() if name not in vast}
        graph = replace(graph, inputs=(*graph.inputs, *vast), constants=constants)
        self._vast_weights = list(vast.values())
        self._inputs, self._outputs = graph.inputs, list(graph.outputs)
        self._extended_inputs = [name for name in graph.inputs if is_extended(graph.types[name].dtype)]
        # onnxruntime returns such a tensor only as an OrtValue, and only from a run that has nothing but OrtValues.
        self._needs_ort_values = any(is_extended(graph.types[name].dtype) for name in graph.outputs)
        if self._needs_ort_values:
            _refuse_other_than_tensors(graph)
        types = {name: known if name in checked else replace(known, shape=None) for name, known in graph.types.items()}
        self._session = _open(replace(graph, types=types), options)

    def run(self, inputs: Sequence[Any], run_options: onnxruntime.RunOptions | None = None) -> list[Any]:
        """Values are as onnxruntime has them: arrays, lists for sequences, dicts for maps, None for no value."""
        feeds = dict(zip(self._inputs, [*inputs, *self._vast_weights], strict=True))
        try:
            if self._needs_ort_values:
                feeds = {name: to_ort_value(value) for name, value in feeds.items()}
                results = self._session.run_with_ort_values(self._outputs, feeds, run_options)
                return [view_ort_value(result).copy() for result in results]
            for name in self._extended_inputs:
                feeds[name] = to_ort_value(feeds[name])
            outputs: list[Any] = self._session.run(self._outputs, feeds, run_options)
        except Exception as error:  # onnxruntime's errors share no base
            kind: type[Error] = InputError if type(error).__name__ == "InvalidArgument" else CpuRunError
            raise kind(f"{_CPU} could not run the model on these inputs: {error}") from error
        return outputs


def _open(graph: Graph, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    # Each weight is handed over as a file in memory, which saves two copies and lifts protobuf's limit of 2 GB.
    files: dict[str, memoryview] = {}

    def store(data: memoryview) -> tuple[str, int]:
        name = f"weight{len(files)}"
        files[name] = data
        return name, 0

    try:
        model = write_model(graph, lowest_opsets(graph), store).SerializeToString()
        if files:
            buffers = [np.frombuffer(data, np.uint8) for data in files.values()]
            options.add_external_initializers_from_files_in_memory(list(files), buffers, list(map(len, buffers)))
        session = onnxruntime.InferenceSession(model, options, providers=[_CPU], enable_fallback=0)
    except Exception as error:
        for node in graph.nodes:
            if custom := find_custom(node):
                reason = custom.mismatch(node, graph.types) or "see the warnings, and the session's providers"
                raise ModelError(
                    f"The custom operator {node.domain}.{node.op_type} needs a GPU, and none took it: {reason}."
                ) from error
        operators = sorted({node.op_type for node in graph.nodes})
        listed = ", ".join(operators[:_OPERATORS_SHOWN]) + ", ..." * (len(operators) > _OPERATORS_SHOWN)
        raise ModelError(
            f"{_CPU} (onnxruntime {onnxruntime.__version__}) cannot run its part of the model ({listed}): {error}\n"
            "If the model is valid, upgrade onnxruntime or export the model with an older opset."
        ) from error
    return session


def _refuse_other_than_tensors(graph: Graph) -> None:
    for name in (*graph.inputs, *graph.outputs):
        known = graph.types[name]
        if known.dtype is None and known.description and (known.description != STRING_TENSOR or name in graph.inputs):
            raise ModelError(
                f"{_CPU} cannot return bfloat16, float8 or 4-bit tensors from a partition that also passes "
                f"{name!r}, a {known.description}. Cast those tensors to float32 in the model."
            )
