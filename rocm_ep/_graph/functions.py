"""Checks that a model's own functions can be inlined, before any of them is."""

from collections.abc import Iterable, Mapping

from onnx import AttributeProto, FunctionProto, NodeProto

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.limits import MOST_FUNCTION_DEPTH, MOST_NODES

FunctionKey = tuple[str, str, str]  # domain, name, overload


def plain_domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def check_expansion(nodes: Iterable[NodeProto], functions: Mapping[FunctionKey, FunctionProto]) -> None:
    """A few lines of functions can stand for more nodes than memory holds."""
    measured: dict[FunctionKey, tuple[int, int]] = {}

    def measure(body: Iterable[NodeProto], callers: tuple[FunctionKey | None, ...]) -> tuple[int, int]:
        """The number of nodes once inlined, and the depth of calls and subgraphs."""
        if len(callers) > MOST_FUNCTION_DEPTH:
            return 0, len(callers)
        parts = []
        for node in body:
            key = (plain_domain(node.domain), node.op_type, node.overload)
            if key in callers:
                raise ModelError(
                    f"The function {node.op_type!r} calls itself, which ONNX forbids. Express the repetition as a Loop."
                )
            if key in functions and key not in measured:
                function = functions[key]
                measured[key] = measure([*function.node, *_nodes_in(function.attribute_proto)], (*callers, key))
            parts.append(measured.get(key, (1, 0)))
            if inner := _nodes_in(node.attribute):
                parts.append(measure(inner, (*callers, None)))
        return 1 + sum(count for count, _ in parts), 1 + max((depth for _, depth in parts), default=0)

    count, depth = measure(nodes, ()) if functions else (0, 0)
    if depth > MOST_FUNCTION_DEPTH:
        raise ModelError(f"The model's functions nest more than {MOST_FUNCTION_DEPTH} deep. Export it without them.")
    if count > MOST_NODES:
        raise ModelError(f"The model's functions expand to over {MOST_NODES:,} nodes. Express repetition as a Loop.")


def _nodes_in(attributes: Iterable[AttributeProto]) -> list[NodeProto]:
    return [node for attribute in attributes for graph in (attribute.g, *attribute.graphs) for node in graph.node]
