"""An outline is a model with statistics in place of its large weights. Seeded weights fill it in again.

It is a hundredth of the model's size, and runs the same kernels on activations of a like scale.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.files import write_whole

_MARK = "outline"
_MOST_ELEMENTS_KEPT = 4096
_WEIGHT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8, onnx.TensorProto.UINT8)


def outline_path(model: Path) -> Path:
    return model.with_suffix(".outline")


def make_outline(model: Path) -> bytes:
    proto = onnx.load(model)
    for tensor in _tensors(proto.graph):
        if tensor.data_type in _WEIGHT_TYPES and len(tensor.dims) > 1 and math.prod(tensor.dims) > _MOST_ELEMENTS_KEPT:
            weights = numpy_helper.to_array(tensor).astype(np.float32).reshape(*tensor.dims[:2], -1)
            statistics = [measure(weights, axis=(other, 2)) for other in (1, 0) for measure in (np.mean, np.std)]
            outlined = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
            outlined.doc_string, outlined.raw_data = _MARK, np.concatenate(statistics).astype("<f4").tobytes()
            tensor.CopyFrom(outlined)
    for node in proto.graph.node:
        del node.metadata_props[:]  # PyTorch's stack traces outweigh all the rest
    return proto.SerializeToString()


def fill_outline(model: Path) -> None:
    """Writes `model` from the outline beside it."""
    outline = outline_path(model)
    random = np.random.default_rng(0)
    try:
        proto = onnx.load_model_from_string(outline.read_bytes())
        for tensor in _tensors(proto.graph):
            if tensor.doc_string == _MARK:
                tensor.CopyFrom(numpy_helper.from_array(_draw(tensor, random), tensor.name))
    except (DecodeError, ValueError) as error:
        raise ModelError(f"{outline} is damaged. Save it again with `rocm-ep zoo --save-outlines`.") from error
    write_whole(model, proto.SerializeToString())


def _draw(tensor: onnx.TensorProto, random: np.random.Generator) -> Array:
    """Each slice along the first two axes keeps its spread, and its mean, which sets a channel's offset."""
    rows, columns, *rest = tensor.dims
    statistics = np.split(np.frombuffer(tensor.raw_data, "<f4"), np.cumsum([rows, rows, columns]))
    row_mean, row_spread, column_mean, column_spread = statistics
    weights = random.standard_normal((rows, columns, math.prod(rest)), np.float32)
    weights *= row_spread[:, None, None]
    weights *= column_spread[:, None] / (np.sqrt(np.mean(column_spread**2)) or 1)
    weights += column_mean[:, None] - weights.mean(axis=(0, 2), keepdims=True)
    weights += row_mean[:, None, None] - weights.mean(axis=(1, 2), keepdims=True)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    if dtype.kind in "iu":
        weights = weights.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return weights.astype(dtype).reshape(tuple(tensor.dims))


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from _tensors(attribute.g)
