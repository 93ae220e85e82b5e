"""ONNX defines some operators as functions of others. We lower that body where we have nothing better."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from onnx import FunctionProto, ModelProto, TypeProto, helper

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.files import ModelFolder
from rocm_ep._graph.model import Graph, Node, ValueType
from rocm_ep._graph.read import GraphReader
from rocm_ep._graph.tensors import TensorReader
from rocm_ep._graph.value_types import write_type
from rocm_ep._graph.write import find_schema, write_graph, write_node

_OPSET_OF_PREVIEW_BODIES = 26  # they do not say


def has_body(node: Node) -> bool:
    schema: Any = find_schema(node.op_type, node.domain, node.opset)
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


def expand(node: Node, types: Sequence[ValueType | None]) -> Graph:
    """The body, with an input and an output for each that the node has. `types` has one for each input's place."""
    schema: Any = find_schema(node.op_type, node.domain, node.opset)
    # Names of our own cannot clash with the body's, and cannot repeat.
    inputs = tuple(name and f"#input {position}" for position, name in enumerate(node.inputs))
    outputs = tuple(name and f"#output {position}" for position, name in enumerate(node.outputs))
    model = ModelProto(opset_import=[helper.make_opsetid(node.domain, node.opset)])
    call = write_node(replace(node, inputs=inputs, outputs=outputs), model.graph, write_graph)
    for name, attribute in schema.attributes.items():
        if name not in node.attributes and attribute.default_value.type:
            call.attribute.append(attribute.default_value)
    encoded_types = []
    for name, known in zip(inputs, types, strict=True):
        proto = TypeProto()
        if known is not None:
            write_type(known, proto)
            model.graph.input.add(name=name).type.CopyFrom(proto)
        encoded_types.append(proto.SerializeToString())
    for name in filter(None, outputs):
        model.graph.output.add(name=name)

    if schema.has_context_dependent_function:
        version = _nearest(schema.context_dependent_function_opset_versions, node.opset)
        try:
            body = schema.get_context_dependent_function_with_opset_version(
                version, call.SerializeToString(), encoded_types
            )
        except (ValueError, RuntimeError, IndexError):
            body = b""
    else:
        body = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, node.opset))
    if not body:
        raise ModelError(f"{node.op_type} node {node.name!r} has inputs or attributes that ONNX does not allow.")
    function = FunctionProto.FromString(body)
    function.name, function.domain = node.op_type, node.domain
    if not any(entry.domain == "" for entry in function.opset_import):
        function.opset_import.add(domain="", version=node.opset if not node.domain else _OPSET_OF_PREVIEW_BODIES)
    model.functions.append(function)
    model.opset_import.extend(entry for entry in function.opset_import if entry.domain != node.domain)
    graph = GraphReader(model, TensorReader(bytes, ModelFolder(None))).read(model.graph)
    name = node.name or node.outputs[0]
    return replace(graph, nodes=tuple(replace(inner, name=f"{name}/{inner.op_type}") for inner in graph.nodes))


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))
