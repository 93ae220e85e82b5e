"""Says why a node cannot run on the GPU, or that it can."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from onnx import defs

from rocm_ep._base.errors import DeclinedError, ModelError, NeedsInputShapesError
from rocm_ep._compiler.lowering.expansion import expand, has_body
from rocm_ep._compiler.lowering.lower import Lowerer
from rocm_ep._compiler.operators.declaration import INTERNAL, NEWEST_OPSET, OPERATORS, Operator, find_operator
from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._graph import foreign_operators
from rocm_ep._graph.custom_operators import find_custom
from rocm_ep._graph.infer import infer_types
from rocm_ep._graph.model import Graph, Node, ValueType
from rocm_ep._graph.splice import subgraphs
from rocm_ep._graph.value_types import held_dtype

_MOST_AXES = 32  # the provider ABI's
_WITHIN = "within it, "
_KINDS = defs.OpSchema.AttrType
_ATTRIBUTE_TYPES: dict[object, type] = {
    _KINDS.INT: int,
    _KINDS.FLOAT: float,
    _KINDS.STRING: str,
    _KINDS.GRAPH: Graph,
    **dict.fromkeys((_KINDS.INTS, _KINDS.FLOATS, _KINDS.STRINGS), tuple),
}


def reasons_to_decline(graph: Graph) -> tuple[str | None, ...]:
    """A node must match its declaration and, where its inputs' ranks are known, pass a trial lowering."""
    reasons: list[str | None] = [None] * len(graph.nodes)
    for answer in (True, False):  # where ranks depend on conditions, it tries the first variant and the last
        trial = Lowerer(graph, optimistic=True, answers=itertools.repeat(answer))
        reasons = [old or _reason(node, graph.types, trial) for old, node in zip(reasons, graph.nodes, strict=True)]
        if not trial.checks.decisions:
            break
    return tuple(reasons)


def is_declared(graph: Graph) -> bool:
    """Whether every node matches its declaration."""
    return not any(_mismatch(node, graph.types) for node in graph.nodes)


def _reason(node: Node, types: Mapping[str, ValueType], trial: Lowerer) -> str | None:
    try:
        return _mismatch(node, types) or _try_lowering(node, types, trial)
    except MemoryError:
        raise
    except Exception as error:  # the CPU provider runs the node or, if it is invalid, says what is wrong with it
        return f"the compiler failed on it with {error!r}"


def _try_lowering(node: Node, types: Mapping[str, ValueType], trial: Lowerer) -> str | None:
    for name in filter(None, node.inputs + node.captures):
        if not trial.namespace.knows(name):
            if types[name].shape is None:
                return None
            trial.add_input(name, types[name])
    try:
        trial.add_node(node)
    except DeclinedError as error:
        return str(error)
    except (ModelError, NeedsInputShapesError):
        pass  # a declared shape may be stale or missing, so the compile decides
    return None


def _mismatch(node: Node, types: Mapping[str, ValueType]) -> str | None:
    inner = (_inner_mismatch(graph) for graph in subgraphs(node))
    return _own_mismatch(node, types) or next(filter(None, inner), None)


def _inner_mismatch(graph: Graph) -> str | None:
    for name in graph.inputs + graph.outputs:
        known = graph.types.get(name)
        if known is not None and known.description and held_dtype(known) is None:
            return f"type {known.description} of {name!r} is not supported"
    return next(
        (_WITHIN + reason.removeprefix(_WITHIN) for node in graph.nodes if (reason := _mismatch(node, graph.types))),
        None,
    )


def _body_mismatch(node: Node, types: Mapping[str, ValueType]) -> str | None:
    schema = _schema(node.domain, node.op_type, node.opset)
    assert schema is not None
    if missing := [name for name, item in schema.attributes.items() if item.required and name not in node.attributes]:
        return f"attribute {missing[0]} is missing"
    for name in filter(None, node.inputs):
        if types[name].dtype is None:
            return f"type {types[name].description or 'unknown'} of {name!r} is not supported"
    if reason := _schema_mismatch(node, schema, types):
        return reason
    try:
        body = expand(node, [types[name] if name else None for name in node.inputs])
    except ModelError:
        return "ONNX has no definition of it for these inputs and attributes"
    captured = {name: types[name] for name in node.captures}
    return _inner_mismatch(
        infer_types(replace(body, inputs=(*body.inputs, *captured), types={**body.types, **captured}))
    )


def _own_mismatch(node: Node, types: Mapping[str, ValueType]) -> str | None:
    if custom := find_custom(node):
        return custom.mismatch(node, types)
    name = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    versions = OPERATORS.get((node.domain, node.op_type))
    if versions is None and has_body(node):
        return _body_mismatch(node, types)
    if versions is None or node.domain == INTERNAL:
        return f"operator {name} is not implemented"
    operator, schema = find_operator(node), _schema(node.domain, node.op_type, node.opset)
    if operator is None:
        return f"version {node.opset} of {name} is not supported, only {versions[-1].since} and later"
    if not node.domain and (schema.since_version if schema else node.opset) > NEWEST_OPSET:
        return f"version {node.opset} of {name} is not supported"
    return (
        _type_mismatch(node, operator, types)
        or _signature_mismatch(node, operator)
        or (_schema_mismatch(node, schema, types) if schema else foreign_operators.schema_mismatch(node, types))
        or operator.declines(node)
    )


@functools.cache
def _schema(domain: str, op_type: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, opset, domain)
    except defs.SchemaError:
        return None


def _type_mismatch(node: Node, operator: Operator, types: Mapping[str, ValueType]) -> str | None:
    for position, name in enumerate(filter(None, node.inputs + node.outputs)):
        value = types[name]
        if len(value.shape or ()) > _MOST_AXES:
            return f"{name!r} has more than {_MOST_AXES} axes"
        dtype = held_dtype(value) if operator.containers else value.dtype
        if dtype is None or dtype not in (operator.other_types if position else operator.types):
            return f"type {value.description or value.dtype or 'unknown'} of {name!r} is not supported"
    return None


def _signature_mismatch(node: Node, operator: Operator) -> str | None:
    if unknown := sorted(node.attributes.keys() - operator.attributes.keys()):
        return f"attribute {unknown[0]} is not supported"
    if missing := [name for name, required in operator.attributes.items() if required and name not in node.attributes]:
        return f"attribute {missing[0]} is missing"
    inputs = list(node.inputs)
    while inputs and not inputs[-1]:
        inputs.pop()
    signature = operator.signature
    try:
        given = signature.bind(None, *inputs, **node.attributes).arguments
    except TypeError:
        return f"{len(inputs)} inputs are not supported"
    for name, value in given.items():
        parameter = signature.parameters[name]
        required = parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY
        if required and (value == "" or (isinstance(value, tuple) and "" in value)):
            return f"input {name} is missing"
    return None


class _FormalInput(NamedTuple):
    type_str: str
    types: frozenset[str]
    is_homogeneous: bool


@functools.cache
def _declared_by(schema: defs.OpSchema) -> tuple[Mapping[str, type], Sequence[_FormalInput]]:
    """Each attribute's type, and the inputs. A schema copies these out of C++ whenever it is asked."""
    attributes = {name: _ATTRIBUTE_TYPES.get(item.type, object) for name, item in schema.attributes.items()}
    return attributes, [_FormalInput(x.type_str, frozenset(x.types), x.is_homogeneous) for x in schema.inputs]


def _schema_mismatch(node: Node, schema: defs.OpSchema, types: Mapping[str, ValueType]) -> str | None:
    """Lowerings rely on what ONNX's checker would enforce."""
    attributes, formals = _declared_by(schema)
    for name, value in node.attributes.items():
        if name not in attributes:
            return f"attribute {name} is not part of version {node.opset}"
        if not isinstance(value, attributes[name]):
            return f"attribute {name} has the wrong type"
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        return f"version {node.opset} does not take {len(node.inputs)} inputs"
    bound: dict[str, DType | None] = {}
    for position, name in enumerate(node.inputs):
        formal = formals[min(position, len(formals) - 1)]
        if not name or not formal.is_homogeneous:
            continue
        if bound.setdefault(formal.type_str, types[name].dtype) != types[name].dtype:
            return f"type {types[name].dtype} of {name!r} differs from another input's"
        if types[name].description and types[name].description not in formal.types:
            return f"type {types[name].description} of {name!r} is not part of version {node.opset}"
    return None
