"""Turns a Graph back into ONNX's protobuf messages."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, defs, helper

from rocm_ep._graph.model import Array, Graph, Node, ValueType
from rocm_ep._graph.raw import encode_text
from rocm_ep._graph.read import EmptyList
from rocm_ep._graph.splice import all_nodes
from rocm_ep._graph.tensors import pack, write_tensor
from rocm_ep._graph.value_types import ELEMENT_TYPES, UNKNOWN, write_type

# Takes a tensor's bytes, and says in which file and at what offset they will be.
ExternalStore = Callable[[memoryview], tuple[str, int]]

_INLINE_ELEMENTS = 1024  # shape inference reads small constants, and cannot read external ones
_IR_WITHOUT_INITIALIZER_INPUTS = 4


def write_model(graph: Graph, opsets: Mapping[str, int], store: ExternalStore | None = None) -> ModelProto:
    """A model of `graph`, at the lowest IR version that `opsets` allow. Its large constants go to `store`."""
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    ir_version = max(helper.find_min_ir_version_for(imports, ignore_unknown=True), _IR_WITHOUT_INITIALIZER_INPUTS)
    model = ModelProto(ir_version=ir_version, opset_import=imports)
    write_graph(graph, model.graph, store)
    return model


def imported_opsets(graph: Graph) -> dict[str, int]:
    opsets: dict[str, int] = {}
    for node in all_nodes(graph):
        opsets[node.domain] = max(node.opset, opsets.get(node.domain, 0))
    return opsets


def find_schema(op_type: str, domain: str, opset: int) -> defs.OpSchema | None:
    """The operator as it is in `opset`; None if ONNX does not know it."""
    try:
        return defs.get_schema(op_type, opset, domain)
    except (defs.SchemaError, TypeError):  # TypeError: a version beyond a C int
        return None


def write_graph(graph: Graph, proto: GraphProto, store: ExternalStore | None = None) -> None:
    proto.name = "graph"
    for names, values in ((graph.inputs, proto.input), (graph.outputs, proto.output)):
        for name in names:
            write_type(graph.types.get(name, UNKNOWN), values.add(name=name).type)
    for name, array in graph.constants.items():
        _write_constant(array, proto.initializer.add(name=name), store)
    used_names = set()
    for position, node in enumerate(graph.nodes):
        written = write_node(node, proto, write_graph)
        # Inlining can repeat a name, which ONNX forbids.
        written.name = node.name if node.name not in used_names else f"{node.name}#{position}"
        used_names.add(node.name or None)
        # Nothing can infer the types that some custom operators give.
        for name in node.outputs if node.domain else ():
            if name not in graph.outputs and graph.types.get(name, UNKNOWN).description:
                write_type(graph.types[name], proto.value_info.add(name=name).type)


def write_node(node: Node, graph: GraphProto, write_subgraph: Callable[[Graph, GraphProto], None]) -> NodeProto:
    proto = graph.node.add(op_type=node.op_type, domain=node.domain, input=node.inputs, output=node.outputs)
    for name, value in node.attributes.items():
        attribute = proto.attribute.add(name=name)
        if isinstance(value, tuple):
            _write_list(value, attribute, write_subgraph)
        else:
            _write_single(value, attribute, write_subgraph)
    return proto


def is_small(array: Array) -> bool:
    return array.size <= _INLINE_ELEMENTS


def _write_constant(array: Array, tensor: TensorProto, store: ExternalStore | None) -> None:
    if store is None or is_small(array) or array.dtype == object:
        write_tensor(array, tensor)
        return
    data = pack(array)
    location, offset = store(data)
    tensor.data_type = ELEMENT_TYPES[array.dtype]
    tensor.dims.extend(array.shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", str(offset)), ("length", str(len(data)))):
        tensor.external_data.add(key=key, value=value)


def _write_single(value: Any, attribute: AttributeProto, write_subgraph: Callable[[Graph, GraphProto], None]) -> None:
    match value:
        case int():
            attribute.type, attribute.i = AttributeProto.INT, value
        case float():
            attribute.type, attribute.f = AttributeProto.FLOAT, value
        case str():
            attribute.type, attribute.s = AttributeProto.STRING, encode_text(value)
        case np.ndarray() if attribute.name == "ep_cache_context":
            attribute.type, attribute.s = AttributeProto.STRING, value.tobytes()
        case np.ndarray():
            attribute.type = AttributeProto.TENSOR
            write_tensor(value, attribute.t)
        case Graph():
            attribute.type = AttributeProto.GRAPH
            write_subgraph(value, attribute.g)
        case ValueType():
            attribute.type = AttributeProto.TYPE_PROTO
            write_type(value, attribute.tp)


def _write_list(
    values: Iterable[Any], attribute: AttributeProto, write_subgraph: Callable[[Graph, GraphProto], None]
) -> None:
    match next(iter(values), None):
        case None:
            attribute.type = values.attribute_type if isinstance(values, EmptyList) else AttributeProto.INTS
        case int():
            attribute.type = AttributeProto.INTS
            attribute.ints.extend(values)
        case float():
            attribute.type = AttributeProto.FLOATS
            attribute.floats.extend(values)
        case str():
            attribute.type = AttributeProto.STRINGS
            attribute.strings.extend(map(encode_text, values))
        case np.ndarray():
            attribute.type = AttributeProto.TENSORS
            for array in values:
                write_tensor(array, attribute.tensors.add())
        case Graph():
            attribute.type = AttributeProto.GRAPHS
            for graph in values:
                write_subgraph(graph, attribute.graphs.add())
        case ValueType():
            attribute.type = AttributeProto.TYPE_PROTOS
            for value_type in values:
                write_type(value_type, attribute.type_protos.add())
