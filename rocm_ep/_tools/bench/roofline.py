"""The least time that a run could take, by its arithmetic or by the bytes that it must move."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx


@dataclass(frozen=True)
class Peaks:
    operations_per_second: Mapping[str, float]  # by type
    bytes_per_second: float


@dataclass(frozen=True)
class Work:
    operations: int  # of products and convolutions, a multiply-add counting as two
    bytes: int  # of the weights, inputs and outputs
    dtype: str

    def floor_ms(self, peaks: Peaks) -> float:
        return 1e3 * max(self.operations / peaks.operations_per_second[self.dtype], self.bytes / peaks.bytes_per_second)


def count_work(model: Path, profile: Path, tensors: Iterable[Any]) -> Work:
    """`profile` is onnxruntime's, of one run, and has each node's shapes. `tensors` went into that run or came out."""
    events = [event["args"] for event in json.loads(profile.read_bytes()) if "op_name" in event.get("args", ())]
    graph = onnx.load(model, load_external_data=False).graph
    # Of a table that is only looked up in, little is read.
    read_whole = {name for node in graph.node for name in node.input[node.op_type == "Gather" :]}
    weights = [tensor for tensor in graph.initializer if tensor.name in read_whole]
    weights += (item.t for node in graph.node for item in node.attribute if item.HasField("t"))
    by_type = {"float16": 0, "float32": 0}
    for tensor in weights:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        by_type["float32" if dtype.itemsize >= 4 else "float16"] += math.prod(tensor.dims) * dtype.itemsize
    moved = sum(by_type.values()) + sum(getattr(tensor, "nbytes", 0) for tensor in tensors)
    return Work(sum(map(_operations, events)), moved, max(by_type, key=by_type.__getitem__))


def _operations(event: Mapping[str, Any]) -> int:
    inputs, outputs = (
        [shape for tensor in event.get(key, ()) for shape in tensor.values()]
        for key in ("input_type_shape", "output_type_shape")
    )
    return count_operations(event["op_name"], inputs, outputs)


def count_operations(op_type: str, inputs: Sequence[Sequence[int]], outputs: Sequence[Sequence[int]]) -> int:
    """From the shapes of a node's tensors."""
    match op_type, inputs, outputs:
        case "MatMul" | "MatMulInteger" | "MatMulNBits", [left, *_], [result]:
            return 2 * int(math.prod(result) * left[-1])
        case "Gemm", [left, *_], [result]:
            return 2 * int(math.prod(left) * result[-1])
        case ("Conv", [_, kernel, *_], [dense]) | ("ConvTranspose", [dense, kernel, *_], _):
            return 2 * int(math.prod(dense) * math.prod(kernel[1:]))
    return 0
