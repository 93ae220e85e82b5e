"""Turns a GraphProto into a Graph whose `types` are the declared ones. Model-local functions are inlined."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, defs

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.functions import FunctionKey, check_expansion, plain_domain
from rocm_ep._graph.model import Array, Graph, Node, ValueType
from rocm_ep._graph.order import describe_node, free_names, sort_nodes
from rocm_ep._graph.raw import decode_text
from rocm_ep._graph.splice import splice, subgraphs
from rocm_ep._graph.tensors import TensorReader
from rocm_ep._graph.value_types import read_type

_CONSTANT_DTYPES = {"value_float": np.float32, "value_int": np.int64, "value_string": object}
# ONNX Runtime gives a model the newest version of each domain that it knows, unless the model imports another.
_IMPLIED_OPSETS = {
    "": defs.onnx_opset_version(),
    "ai.onnx.ml": defs.onnx_ml_opset_version(),
    "com.microsoft": 1,
    "com.microsoft.nchwc": 1,
}


class EmptyList(tuple[()]):
    """An attribute that equals (), and remembers what it is a list of so that it can be written again."""

    attribute_type: AttributeProto.AttributeType


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    arguments: Mapping[str, Any]  # the attributes of the function call being read


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets = {plain_domain(entry.domain): entry.version for entry in imports}
    _check_text(opsets)
    for domain, version in opsets.items():
        if not 0 <= version < 2**31:
            raise ModelError(f"The model imports version {version} of {domain or 'ai.onnx'!r}. Export it again.")
    return opsets


class GraphReader:
    def __init__(self, model: ModelProto, tensors: TensorReader) -> None:
        self._tensors = tensors
        self._functions = {(plain_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self._calls = itertools.count()
        check_expansion(model.graph.node, self._functions)
        imported = read_opsets(model.opset_import)
        self._top = _Scope(_IMPLIED_OPSETS | imported if imported else {}, {})

    def read(self, proto: GraphProto, scope: _Scope | None = None) -> Graph:
        constants = {tensor.name: self._tensors.dense(tensor) for tensor in proto.initializer}
        constants |= {tensor.values.name: self._tensors.sparse(tensor) for tensor in proto.sparse_initializer}
        inputs = tuple(value.name for value in proto.input if value.name not in constants)
        types = {value.name: read_type(value.type) for value in (*proto.value_info, *proto.output, *proto.input)}
        outputs = tuple(value.name for value in proto.output)
        _check_text((*constants, *types, *(dim for known in types.values() for dim in known.shape or ())))
        return self._with_nodes(proto.node, inputs, outputs, constants, types, scope or self._top)

    def _with_nodes(
        self,
        protos: Iterable[NodeProto],
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        constants: dict[str, Array],
        types: dict[str, ValueType],
        scope: _Scope,
    ) -> Graph:
        given = {*inputs, *constants}
        nodes: list[Node] = []
        for index, proto in enumerate(protos):
            node = self._node(proto, index, scope)
            if self._functions and (key := (node.domain, node.op_type, proto.overload)) in self._functions:
                body = self._inline(node, key, scope)
                nodes += (_constant_node(name, array, node) for name, array in body.constants.items())
                nodes += body.nodes
            elif node.opset:
                nodes.append(node)
            else:
                raise ModelError(
                    f"{describe_node(node)} is of the domain {node.domain or 'ai.onnx'!r}, which the model does not "
                    "import. Add that domain to its opset_import, or export it again."
                )
        computed = []
        for node in sort_nodes(nodes, given):
            if node.op_type == "Constant" and not node.domain:
                array = _constant_value(node)
                constants[node.outputs[0]] = array
            else:
                computed.append(node)
        return Graph(tuple(computed), inputs, outputs, constants, types)

    def _node(self, proto: NodeProto, index: int, scope: _Scope) -> Node:
        attributes = {}
        has_subgraphs = False
        for attribute in proto.attribute:
            if not attribute.ref_attr_name:
                attributes[attribute.name] = self._attribute(attribute, scope)
            elif attribute.ref_attr_name in scope.arguments:
                attributes[attribute.name] = scope.arguments[attribute.ref_attr_name]
            has_subgraphs |= attribute.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS)
        domain = plain_domain(proto.domain)
        inputs, outputs = tuple(proto.input), tuple(proto.output)
        _check_text((proto.name, proto.op_type, domain, *inputs, *outputs, *attributes))
        node = Node(
            proto.name, proto.op_type, domain, scope.opsets.get(domain, 0), inputs, outputs, attributes, (), index
        )
        if has_subgraphs:
            captures = dict.fromkeys(name for graph in subgraphs(node) for name in free_names(graph))
            return replace(node, captures=tuple(captures))
        return node

    def _attribute(self, attribute: AttributeProto, scope: _Scope) -> Any:
        values: Iterable[Any]
        match attribute.type:
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.INTS:
                values = attribute.ints
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.FLOATS:
                values = attribute.floats
            case AttributeProto.TENSOR:
                return self._tensors.dense(attribute.t)
            case AttributeProto.TENSORS:
                values = map(self._tensors.dense, attribute.tensors)
            case AttributeProto.STRING if attribute.name == "ep_cache_context":
                return np.frombuffer(self._tensors.resolve(attribute.s), np.uint8)  # binary, and large
            case AttributeProto.STRING:
                return decode_text(self._tensors.resolve(attribute.s))
            case AttributeProto.STRINGS:
                values = map(decode_text, attribute.strings)
            case AttributeProto.GRAPH:
                return self.read(attribute.g, scope)
            case AttributeProto.GRAPHS:
                values = (self.read(graph, scope) for graph in attribute.graphs)
            case AttributeProto.SPARSE_TENSOR:
                return self._tensors.sparse(attribute.sparse_tensor)
            case AttributeProto.SPARSE_TENSORS:
                values = map(self._tensors.sparse, attribute.sparse_tensors)
            case AttributeProto.TYPE_PROTO:
                return read_type(attribute.tp)
            case AttributeProto.TYPE_PROTOS:
                values = map(read_type, attribute.type_protos)
            case _:
                raise ModelError(f"The attribute {attribute.name!r} has no type. Export the model again.")
        if items := tuple(values):
            return items
        empty = EmptyList()
        empty.attribute_type = attribute.type
        return empty

    def _inline(self, call: Node, key: FunctionKey, scope: _Scope) -> Graph:
        function: FunctionProto = self._functions[key]
        _check_text((*function.input, *function.output))
        inner = _Scope({**scope.opsets, **read_opsets(function.opset_import)}, {})
        defaults = {attribute.name: self._attribute(attribute, inner) for attribute in function.attribute_proto}
        inner = replace(inner, arguments={**defaults, **call.attributes})
        body = self._with_nodes(function.node, tuple(function.input), tuple(function.output), {}, {}, inner)
        return splice(call, body, f"{call.op_type}#{next(self._calls)}/")


def _check_text(names: Iterable[object]) -> None:
    """Protobuf gives bytes for a string that is not UTF-8."""
    for name in names:
        if type(name) is bytes:
            raise ModelError(f"The model has the name {name[:80]!r}, which is not UTF-8. Download or export it again.")


def _constant_node(name: str, array: Array, call: Node) -> Node:
    return Node(call.name, "Constant", "", 1, (), (name,), {"value": array}, (), call.index)


def _constant_value(node: Node) -> Array:
    if len(node.attributes) == len(node.outputs) == 1:
        ((form, value),) = node.attributes.items()
        if isinstance(value, np.ndarray):
            return value
        if dtype := _CONSTANT_DTYPES.get(form.removesuffix("s")):
            array: Array = np.array(value, dtype)
            array.flags.writeable = False
            return array
    raise ModelError(f"{describe_node(node)} must have one output and one value attribute. Export the model again.")
