"""Finds the type of every value, with ONNX's inference, from the inputs and constants alone.

Real files carry stale `value_info` and wrong output shapes, so declared types only ever fill gaps, and then only with
their element type. The inference sees a skeleton of the model: no large constants, and standard operators in place
of the ones that it does not know.
"""

import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace

from onnx import AttributeProto, GraphProto, ModelProto, TensorProto, checker, helper, shape_inference

from rocm_ep._graph import foreign_operators
from rocm_ep._graph.foreign_shapes import ANY_SHAPE, write_template
from rocm_ep._graph.model import Graph, Node, ValueType, meaningful_dim
from rocm_ep._graph.order import free_names
from rocm_ep._graph.splice import map_subgraphs
from rocm_ep._graph.tensors import write_tensor
from rocm_ep._graph.value_types import ELEMENT_TYPES, UNKNOWN, read_type, tensor_type, type_of_array, write_type
from rocm_ep._graph.write import imported_opsets, is_small, write_node

_STAND_IN_OPSET = 13


def infer_types(graph: Graph) -> Graph:
    """`graph`, whose `types` are the declared ones, with inferred types in their place."""
    typed = _typed(graph, _run_inference(graph, cautious=False), {})
    if all(value_type.description for value_type in typed.types.values()):
        return typed
    # One node whose shapes do not add up leaves all that follows it untyped. Without shapes, none can disagree.
    cautious = _typed(graph, _run_inference(graph, cautious=True), {})
    types = {name: found if found.description else cautious.types[name] for name, found in typed.types.items()}
    return replace(typed, types=types)


def _run_inference(graph: Graph, *, cautious: bool) -> GraphProto:
    opsets = {"": _STAND_IN_OPSET} | imported_opsets(graph)
    model = ModelProto(ir_version=8, opset_import=[helper.make_opsetid(*entry) for entry in opsets.items()])
    _write_skeleton(graph, model.graph, cautious=cautious)
    _declare(model.graph, ANY_SHAPE, tensor_type(TensorProto.INT64, None))
    try:
        return shape_inference.infer_shapes(model).graph
    except (shape_inference.InferenceError, checker.ValidationError, ValueError, RuntimeError, IndexError):
        return model.graph  # whoever runs the invalid node explains what is wrong with it


def _write_skeleton(graph: Graph, proto: GraphProto, *, cautious: bool) -> None:
    for name in graph.inputs:
        declared = graph.types.get(name, UNKNOWN)
        write_type(_shapeless(declared) if cautious else _without_fillers(declared), proto.input.add(name=name).type)
    for name, array in graph.constants.items():
        if cautious:
            _declare(proto, name, _shapeless(type_of_array(array)))
        elif is_small(array):
            write_tensor(array, proto.initializer.add(name=name))
        else:
            _declare(proto, name, type_of_array(array))
    write_subgraph = functools.partial(_write_skeleton, cautious=cautious)
    for node in graph.nodes:
        if not _is_known(node):
            _write_stand_in(node, graph.types, proto)
            continue
        if (node.domain, node.op_type) == ("", "Dropout") and node.opset < 10:
            # Its mask is like its input, and ONNX's inference leaves that untyped.
            for name in filter(None, node.outputs):
                proto.node.add(op_type="Identity", input=node.inputs[:1], output=(name,))
            continue
        if (node.domain, node.op_type) == ("", "BatchNormalization") and node.opset < 14:
            # Likewise its statistics, which are like the mean that it is given.
            for name in filter(None, node.outputs[1:]):
                proto.node.add(op_type="Identity", input=node.inputs[3:4], output=(name,))
            write_node(replace(node, outputs=node.outputs[:1]), proto, write_subgraph)
            continue
        if (node.domain, node.op_type) == ("", "Attention") and not any(node.inputs[4:6]):
            # And its new caches, if it is given no old ones.
            for name, source in zip(node.outputs[1:3], node.inputs[1:3], strict=False):
                if name:
                    proto.node.add(op_type="Reshape", input=(source, ANY_SHAPE), output=(name,))
            outputs = tuple("" if position in (1, 2) else name for position, name in enumerate(node.outputs))
            write_node(replace(node, outputs=outputs), proto, write_subgraph)
            continue
        write_node(node, proto, write_subgraph)
        if (node.domain, node.op_type) == ("ai.onnx.ml", "SVMClassifier") and len(node.outputs) > 1:
            _declare(proto, node.outputs[1], tensor_type(TensorProto.FLOAT, (None, None)))  # ONNX leaves it untyped
        for name in node.outputs if cautious else ():
            _declare(proto, name, _shapeless(graph.types.get(name, UNKNOWN)))
    # A subgraph's inference fails on an output that has no type yet, unless a node of its own then provides it.
    for position, name in enumerate(graph.outputs):
        if _is_tensor(graph, name):
            copy = f"#output {position} of {id(graph)}"
            proto.node.add(op_type="Identity", input=(name,), output=(copy,))
            proto.output.add(name=copy)
        else:
            proto.output.add(name=name)


def _is_tensor(graph: Graph, name: str) -> bool:
    return name in graph.constants or graph.types.get(name, UNKNOWN).description.startswith("tensor(")


def _is_known(node: Node) -> bool:
    return foreign_operators.has_inference(node.op_type, node.domain, node.opset)


def _write_stand_in(node: Node, declared: Mapping[str, ValueType], proto: GraphProto) -> None:
    for position, name in enumerate(node.outputs):
        known = declared.get(name, UNKNOWN)
        source = known if known.description else foreign_operators.output_type(node, position)
        if not name or source is None:
            continue
        template = write_template(node, position, proto)
        if template is None and isinstance(source, str):
            proto.node.add(op_type="Reshape", input=(source, ANY_SHAPE), output=(name,))
        elif isinstance(source, str):
            # Gathering from a vector gives the vector's type, in the shape of the indices.
            flat, vector, indices = (f"#{part} of {name}" for part in ("flat shape", "elements", "indices"))
            proto.initializer.append(helper.make_tensor(flat, TensorProto.INT64, [1], [-1]))
            proto.node.add(op_type="Reshape", input=(source, flat), output=(vector,))
            proto.node.append(helper.make_node("Cast", (template or "",), (indices,), to=TensorProto.INT64))
            proto.node.add(op_type="Gather", input=(vector, indices), output=(name,))
        elif template is not None and source.dtype is not None:
            proto.node.append(helper.make_node("Cast", (template,), (name,), to=ELEMENT_TYPES[source.dtype]))
        else:
            _declare(proto, name, _shapeless(source))


def _declare(proto: GraphProto, name: str, value_type: ValueType) -> None:
    if name and value_type.description:
        write_type(value_type, proto.value_info.add(name=name).type)


def _typed(graph: Graph, inferred: GraphProto, outer: Mapping[str, ValueType]) -> Graph:
    # Most values share a few types, and reading one field by field is slow.
    by_encoding: dict[bytes, ValueType] = {}
    found = {}
    for value in (*inferred.input, *inferred.output, *inferred.value_info):
        encoding = value.type.SerializeToString()
        if encoding not in by_encoding:
            by_encoding[encoding] = _without_fillers(read_type(value.type))
        if by_encoding[encoding].description:
            found[value.name] = by_encoding[encoding]
    types = {name: outer.get(name, UNKNOWN) for name in free_names(graph)} if outer else {}
    types |= {name: found.get(name, UNKNOWN) for name in graph.inputs}
    types |= {name: type_of_array(array) for name, array in graph.constants.items()}
    types |= {name: found.get(name, UNKNOWN) for node in graph.nodes for name in node.outputs if name}

    bodies = _subgraph_protos(inferred)
    visible = ChainMap(types, outer)  # type: ignore[arg-type]

    def type_body(body: Graph, node: Node) -> Graph:
        return _typed(body, next(bodies) if _is_known(node) else GraphProto(), visible)

    nodes = tuple(
        map_subgraphs(node, functools.partial(type_body, node=node)) if node.attributes else node
        for node in graph.nodes
    )
    return replace(graph, nodes=nodes, types=types)


def _subgraph_protos(graph: GraphProto) -> Iterator[GraphProto]:
    for node in graph.node:
        for attribute in node.attribute:
            yield from (attribute.g,) if attribute.type == AttributeProto.GRAPH else attribute.graphs


def _shapeless(value_type: ValueType) -> ValueType:
    return replace(value_type, shape=None)


def _without_fillers(value_type: ValueType) -> ValueType:
    if not value_type.shape:
        return value_type
    return replace(value_type, shape=tuple(map(meaningful_dim, value_type.shape)))
