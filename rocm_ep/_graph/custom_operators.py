"""The operators that the user has defined. A definition is plain data, so it can be digested and pickled."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rocm_ep._graph.custom_shapes import ELEMENT_TYPES, TensorRule
from rocm_ep._graph.model import Node, ValueType

Attribute = int | float | type[int] | type[float]  # its default, or its type if it is required
ElementTypes = Mapping[str, np.dtype[Any]]  # by a rule's `element`


@dataclass(frozen=True)
class CustomOperator:
    domain: str
    name: str
    source: str
    file: str  # as the compiler's messages name it
    kernel: str
    inputs: tuple[TensorRule, ...]
    outputs: tuple[TensorRule, ...]
    attributes: Mapping[str, Attribute]
    arguments: tuple[str, ...]
    blocks: str
    threads: int
    shared_bytes: int

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()

    @property
    def type_variables(self) -> list[str]:
        return sorted({rule.element for rule in self.inputs}.difference(ELEMENT_TYPES))

    def typings(self) -> Iterator[ElementTypes]:
        """Every choice of types for the variables."""
        for choice in itertools.product(ELEMENT_TYPES.values(), repeat=len(self.type_variables)):
            yield ELEMENT_TYPES | dict(zip(self.type_variables, choice, strict=True))

    def mismatch(self, node: Node, types: Mapping[str, ValueType]) -> str | None:
        """Why the node does not fit, as far as that shows without its shapes."""
        for what, names, rules in (("inputs", node.inputs, self.inputs), ("outputs", node.outputs, self.outputs)):
            if len(names) != len(rules) or (what == "inputs" and not all(names)):
                return f"it was registered with {len(rules)} {what}, and the node has {sum(map(bool, names))}"
        bound = dict(ELEMENT_TYPES)
        for name, rule in zip(node.inputs, self.inputs, strict=True):
            dtype = types[name].dtype
            if dtype is None or dtype.name not in ELEMENT_TYPES or bound.setdefault(rule.element, dtype) != dtype:
                return f"type {types[name].description or 'unknown'} of {name!r} does not fit the registered {rule}"
        if unknown := sorted(node.attributes.keys() - self.attributes.keys()):
            return f"attribute {unknown[0]} was not registered"
        for name, declared in self.attributes.items():
            if not isinstance(node.attributes.get(name, declared), kind := attribute_type(declared)):
                return f"attribute {name} must be given as {kind.__name__}"
        return None


REGISTERED: dict[tuple[str, str], CustomOperator] = {}


def find_custom(node: Node) -> CustomOperator | None:
    return REGISTERED.get((node.domain, node.op_type))


def attribute_type(declared: Attribute) -> type:
    return declared if isinstance(declared, type) else type(declared)
