"""Loads an ONNX model."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from google.protobuf.message import DecodeError, EncodeError
from onnx import ModelProto, ValueInfoProto

from rocm_ep._errors import InputError, ModelError
from rocm_ep._graph.digest import Digester
from rocm_ep._graph.files import DataFiles, ModelFolder, read_model_file, refuse_lfs_pointer
from rocm_ep._graph.infer import infer_types
from rocm_ep._graph.metadata import Metadata, read_metadata
from rocm_ep._graph.model import Graph, ValueType
from rocm_ep._graph.order import describe_node, free_names, reads
from rocm_ep._graph.read import GraphReader, read_opsets
from rocm_ep._graph.tensors import TensorReader
from rocm_ep._graph.wire import ParsedModel

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto

_IR_WITH_OVERRIDABLE_INITIALIZERS = 4


@dataclass(frozen=True)
class Model:
    declared: Graph  # with the types that the file declares, where it does
    opsets: Mapping[str, int]
    metadata: Metadata
    file_nodes: tuple[tuple[str, str, tuple[str, ...]], ...]  # name, operator and outputs, by Node.index
    overridable: tuple[str, ...]  # constants that a run may feed
    folder: ModelFolder
    digester: Digester = field(default_factory=Digester, repr=False)

    @cached_property
    def typed(self) -> Graph:
        """The graph with inferred types, and no digest yet."""
        return infer_types(self.declared)

    @cached_property
    def graph(self) -> Graph:
        return self.digester.stamp(self.typed)

    def with_inputs(self, names: Collection[str]) -> "Model":
        """This model with the overridable constants in `names` as inputs, and with any shape for the scalars in it."""
        graph = self.declared
        inputs = graph.inputs + tuple(name for name in self.overridable if name in names)
        constants = {name: array for name, array in graph.constants.items() if name not in names}
        freed = {name: replace(graph.types[name], shape=None) for name in names if graph.types[name].shape == ()}
        types = {**graph.types, **freed}
        return replace(self, declared=replace(graph, inputs=inputs, constants=constants, types=types))

    def output_types(self) -> tuple[ValueType, ...]:
        """As declared, with inferred types and sizes in the gaps."""
        declared, inferred = self.declared.types, self.typed.types
        return tuple(_merged(name, declared[name], inferred[name]) for name in self.declared.outputs)


def load_model(
    source: ModelSource,
    *,
    data_folder: str | os.PathLike[str] | None = None,
    sizes_by_name: Mapping[str, int] | None = None,
    sizes_by_denotation: Mapping[str, int] | None = None,
) -> Model:
    """Reads a model. Its external data is in `data_folder`, or else beside it. The sizes fix free input dimensions."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    parsed = _parse(read_model_file(path) if path else _encoding(source), f"The model {path}" if path else "The model")
    proto = parsed.proto
    for value in proto.graph.input:
        _fix_dimensions(value, sizes_by_name or {}, sizes_by_denotation or {})
    folder = ModelFolder(path, Path(data_folder) if data_folder else None)
    graph = _read(parsed, folder)
    may_override = proto.ir_version >= _IR_WITH_OVERRIDABLE_INITIALIZERS
    return Model(
        graph,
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
        raise ModelError(f"{what} is truncated or is not ONNX: {error}. Download or export it again.") from None
    return parsed


def _read(parsed: ParsedModel, files: DataFiles) -> Graph:
    graph = GraphReader(parsed.proto, TensorReader(parsed.resolve, files)).read(parsed.proto.graph)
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


def _merged(name: str, declared: ValueType, inferred: ValueType) -> ValueType:
    if not declared.description or not inferred.description:
        return declared if declared.description else inferred
    if declared.description not in (inferred.description, f"optional({inferred.description})"):
        raise ModelError(
            f"The model declares its output {name!r} as {declared.description}, and computes a "
            f"{inferred.description}. Correct the declaration, or export the model again."
        )
    if declared.shape is None or inferred.shape is None or len(declared.shape) != len(inferred.shape):
        return inferred if declared.shape is None else declared
    sizes = zip(declared.shape, inferred.shape, strict=True)
    return replace(declared, shape=tuple(new if old is None or isinstance(new, int) else old for old, new in sizes))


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
