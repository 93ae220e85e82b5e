"""An operator is declared once, by decorating the function that lowers it.

The function takes a Context, then the node's inputs as tensors (None where omitted), then its attributes as
keywords. It returns a tensor, or a sequence of them with None for outputs that the node does not ask for.
One that is declared with `containers` may take and give sequences and optionals too.
"""

import inspect
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from rocm_ep._compiler.primitives.containers import Value
from rocm_ep._compiler.primitives.dtypes import ELEMENTS, DType
from rocm_ep._graph.model import Node

Lowering = Callable[..., Value | Sequence[Value | None]]
_Function = TypeVar("_Function", bound=Lowering)

INTERNAL = "rocm_ep.internal"  # the domain of operators that only our own rewrites make
NEWEST_OPSET = 29


@dataclass(frozen=True)
class Operator:
    domain: str
    name: str
    since: int
    types: Set[DType]  # of its first input, or of its output if it has none
    other_types: Set[DType]  # of its other inputs and its outputs
    lower: Lowering
    # A reason to decline that the node alone shows. A lowering may raise DeclinedError too, but a graph
    # whose ranks are unknown is lowered only when it first runs, which is too late to fall back.
    declines: Callable[[Node], str | None]
    containers: bool  # it takes sequences and optionals, and its types are then those of their tensors

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.lower)

    @cached_property
    def attributes(self) -> dict[str, bool]:
        """Whether each is required."""
        parameters = self.signature.parameters.values()
        return {p.name: p.default is p.empty for p in parameters if p.kind is p.KEYWORD_ONLY}


OPERATORS: dict[tuple[str, str], list[Operator]] = {}  # each list has the newest version first


def operator(
    name: str,
    *,
    since: int = 1,
    types: Set[DType] = ELEMENTS,
    other_types: Set[DType] = ELEMENTS,
    domain: str = "",
    declines: Callable[[Node], str | None] = lambda node: None,
    containers: bool = False,
) -> Callable[[_Function], _Function]:
    """The declaration holds from opset `since` up to the next declaration of that name."""

    def declare(lower: _Function) -> _Function:
        versions = OPERATORS.setdefault((domain, name), [])
        assert all(other.since != since for other in versions), f"{name} is declared twice"
        versions.append(Operator(domain, name, since, types, other_types | types, lower, declines, containers))
        versions.sort(key=lambda version: -version.since)
        return lower

    return declare


def find_operator(node: Node) -> Operator | None:
    return next((op for op in OPERATORS.get((node.domain, node.op_type), ()) if op.since <= node.opset), None)


def only(attribute: str, *values: object) -> Callable[[Node], str | None]:
    """For `declines`: the attribute must be absent, or have one of these values."""

    def reason(node: Node) -> str | None:
        value = node.attributes.get(attribute, values[0])
        return None if value in values else f"attribute {attribute}={value!r} is not supported"

    return reason
