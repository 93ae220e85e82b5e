"""Writes a case as files, laid out as ONNX's own test data is."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from rocm_ep._graph.model import Graph
from rocm_ep._graph.tensors import write_tensor
from rocm_ep._graph.write import imported_opsets, write_model
from rocm_ep._tools.verify.cases import Excerpt

MODEL_FILE, DATA_FOLDER = "model.onnx", "test_data_set_0"

_WEIGHTS_FILE = "weights.bin"
_MOST_INLINE_BYTES = 1 << 30
_ALIGNMENT = 64


def write_case(case: Excerpt, folder: Path) -> None:
    """The outputs are the CPU's."""
    (folder / DATA_FOLDER).mkdir(parents=True)
    write_graph_file(case.graph, folder)
    expected = dict(zip(case.graph.outputs, case.expected, strict=True))
    for role, values in (("input", case.feeds), ("output", expected)):
        for number, (name, value) in enumerate(values.items()):
            (folder / DATA_FOLDER / f"{role}_{number}.pb").write_bytes(_encode(name, value))


def write_graph_file(graph: Graph, folder: Path) -> Path:
    opsets = imported_opsets(graph)
    if sum(array.nbytes for array in graph.constants.values()) <= _MOST_INLINE_BYTES:
        model = write_model(graph, opsets)
    else:
        with (folder / _WEIGHTS_FILE).open("wb") as file:

            def store(data: memoryview) -> tuple[str, int]:
                offset = file.seek(-file.tell() % _ALIGNMENT, 1)
                file.write(data)
                return _WEIGHTS_FILE, offset

            model = write_model(graph, opsets, store)
    (folder / MODEL_FILE).write_bytes(model.SerializeToString())
    return folder / MODEL_FILE


def _encode(name: str, value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        tensor = TensorProto(name=name)
        write_tensor(value.astype(object) if value.dtype.kind == "U" else value, tensor)
        return tensor.SerializeToString()
    if isinstance(value, list):
        return numpy_helper.from_list(value, name).SerializeToString()
    if isinstance(value, dict):
        return numpy_helper.from_dict(value, name).SerializeToString()
    return numpy_helper.from_optional(value, name).SerializeToString()
