"""Loads an ONNX model."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import DecodeError, EncodeError
from onnx import ModelProto, ValueInfoProto

from rocm_ep._base.errors import InputError, ModelError, reporting_exhaustion
from rocm_ep._graph.files import DataFiles, ModelFolder, read_model_file, refuse_lfs_pointer
from rocm_ep._graph.infer import infer_types
from rocm_ep._graph.limits import check_size, too_deep
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.metadata import read_metadata
from rocm_ep._graph.model import Graph
from rocm_ep._graph.order import describe_node, free_names, reads
from rocm_ep._graph.overrides import Overrides
from rocm_ep._graph.read import GraphReader, read_opsets
from rocm_ep._graph.tensors import TensorReader
from rocm_ep._graph.wire import ParsedModel

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto

_IR_WITH_OVERRIDABLE_INITIALIZERS = 4
_DEPTH_ERROR = re.compile("MaxDepth|nested too deeply")  # protobuf's words, and ours


@reporting_exhaustion("load the model")
def load_model(
    source: ModelSource,
    *,
    data_folder: str | os.PathLike[str] | None = None,
    sizes_by_name: Mapping[str, int] | None = None,
    sizes_by_denotation: Mapping[str, int] | None = None,
    overrides: Overrides | None = None,
) -> Model:
    """Reads a model. Its external data is in `data_folder`, or else beside it. The sizes fix free input dimensions."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    encoded = read_model_file(path) if path else _encoding(source)
    folder = ModelFolder(path, Path(data_folder) if data_folder else None)
    what = f"The model {path}" if path else "The model"
    return parse_model(encoded, what, folder, sizes_by_name or {}, sizes_by_denotation or {}, overrides)


def parse_model(
    encoded: memoryview,
    what: str,
    folder: ModelFolder,
    sizes_by_name: Mapping[str, int],
    sizes_by_denotation: Mapping[str, int],
    overrides: Overrides | None = None,
) -> Model:
    parsed = _parse(encoded, what)
    proto = parsed.proto
    for value in proto.graph.input:
        _fix_dimensions(value, sizes_by_name, sizes_by_denotation)
    with folder.reading():
        graph = _read(parsed, folder, overrides)
        typed = infer_types(graph)
    may_override = proto.ir_version >= _IR_WITH_OVERRIDABLE_INITIALIZERS
    return Model(
        graph,
        typed,
        read_opsets(proto.opset_import),
        read_metadata(proto),
        tuple((node.name, node.op_type, tuple(node.output)) for node in proto.graph.node),
        tuple(value.name for value in proto.graph.input if may_override and value.name in graph.constants),
        folder,
    )


def load_declared_graph(encoded: memoryview, files: DataFiles, what: str) -> Graph:
    """The graph of a model that is stored inside another file."""
    return _read(_parse(encoded, what), files)


def _encoding(source: object) -> memoryview:
    if isinstance(source, bytes | bytearray | memoryview):
        return memoryview(bytes(source))  # a copy of whatever the caller could change
    if not isinstance(source, ModelProto):
        raise InputError(f"Cannot load a model from {type(source).__name__}. Give a path, bytes or a ModelProto.")
    try:
        return memoryview(source.SerializeToString())
    except (EncodeError, ValueError):
        raise ModelError(
            "The ModelProto is over protobuf's limit of 2 GB. Save it with external data, and give its path."
        ) from None


def _parse(encoded: memoryview, what: str) -> ParsedModel:
    refuse_lfs_pointer(encoded, what)
    if bytes(encoded[4:8]) == b"ORTM":
        raise ModelError(f"{what} is in ONNX Runtime's .ort format. Give the .onnx file that it was converted from.")
    try:
        parsed = ParsedModel(encoded)
        if not parsed.proto.HasField("graph"):
            raise DecodeError("it has no graph" if encoded else "it is empty")
    except DecodeError as error:
        if _DEPTH_ERROR.search(str(error)):
            raise too_deep() from None
        raise ModelError(f"{what} is truncated or is not ONNX: {error}. Download or export it again.") from None
    check_size(parsed.proto.graph)
    return parsed


def _read(parsed: ParsedModel, files: DataFiles, overrides: Overrides | None = None) -> Graph:
    graph = GraphReader(parsed.proto, TensorReader(parsed.resolve, files, overrides)).read(parsed.proto.graph)
    for name in free_names(graph):
        user = next((describe_node(node) for node in graph.nodes if name in reads(node)), "its list of outputs")
        raise ModelError(
            f"The model uses {name!r} in {user}, but no input, initializer or node defines it. Export the model again."
        )
    if len(set(graph.inputs)) < len(graph.inputs):
        raise ModelError(f"The model's inputs {list(graph.inputs)} repeat a name. Export the model again.")
    for name in graph.inputs:
        if not graph.types[name].description:
            raise ModelError(f"The model's input {name!r} has no type. Export the model again.")
    if not graph.outputs or not all(graph.inputs + graph.outputs):
        raise ModelError("The model has no outputs, or an input or output with no name. Export the model again.")
    return graph


def _fix_dimensions(value: ValueInfoProto, by_name: Mapping[str, int], by_denotation: Mapping[str, int]) -> None:
    denoted = {denotation.lower(): size for denotation, size in by_denotation.items()}
    for dim in value.type.tensor_type.shape.dim:
        size = by_name.get(dim.dim_param, denoted.get(dim.denotation.lower()))
        if size is None:
            continue
        if dim.HasField("dim_value") and 0 <= dim.dim_value != size:
            raise InputError(
                f"The input {value.name!r} has the fixed size {dim.dim_value} where a free-dimension override asks "
                f"for {size}. Remove the override."
            )
        dim.dim_value = size
