"""A second opinion. Some cases' expected values were computed in their own short type, and hold its rounding errors."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

_SHORT_TYPES = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT)
_SHORT_NAMES = ("float16", "bfloat16", "float32")


def precise_outputs(model: bytes, inputs: Sequence[Any], like: Sequence[Any]) -> list[Any] | None:
    """What ONNX's reference evaluator gives in float64, rounded once to the types of `like`; None if it fails."""
    proto = onnx.load_from_string(model)
    _widen_graph(proto.graph)
    feeds = {value.name: _widened(array) for value, array in zip(proto.graph.input, inputs, strict=False)}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = ReferenceEvaluator(proto).run(None, feeds)
            return [np.asarray(result).astype(other.dtype) for result, other in zip(results, like, strict=True)]
    except Exception:  # the evaluator raises all kinds
        return None


def _widened(value: Any) -> Any:
    return value.astype(np.float64) if isinstance(value, np.ndarray) and value.dtype.name in _SHORT_NAMES else value


def _widen_graph(graph: onnx.GraphProto) -> None:
    tensors = list(graph.initializer)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        tensors.append(attribute.t)
        if attribute.HasField("g"):
            _widen_graph(attribute.g)
        if attribute.name == "to" and attribute.i in _SHORT_TYPES:
            attribute.i = TensorProto.DOUBLE
    for tensor in tensors:
        if tensor.data_type in _SHORT_TYPES:
            tensor.CopyFrom(numpy_helper.from_array(_widened(numpy_helper.to_array(tensor)), tensor.name))
