"""The graph that the stages hand to each other."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# A size, the name of a free dimension, or None where the model says nothing usable.
DeclaredDim = int | str | None

STRING_TENSOR = "tensor(string)"  # a ValueType.description

# Exporters' ways to say "unknown", and the names that shape inference makes up.
_MEANINGLESS_DIM = re.compile(r"|\?|-1|None|unk__\d+")


def meaningful_dim(dim: DeclaredDim) -> DeclaredDim:
    return None if isinstance(dim, str) and _MEANINGLESS_DIM.fullmatch(dim) else dim


@dataclass(frozen=True)
class ValueType:
    """What is known of a value before the model runs."""

    dtype: np.dtype[Any] | None  # None unless it is known to be a numeric or boolean tensor
    shape: tuple[DeclaredDim, ...] | None  # None where even the rank is unknown
    description: str = ""  # for messages, as ONNX spells it: "tensor(float)", "seq(tensor(int64))"

    @property
    def is_container(self) -> bool:
        """Whether it is a sequence or an optional."""
        return self.description.startswith(("seq(", "optional("))


@dataclass(frozen=True)
class Node:
    name: str
    op_type: str
    domain: str  # "" for the default domain
    opset: int  # the version of `domain` that the model imports
    inputs: tuple[str, ...]  # "" stands for an omitted optional input or output
    outputs: tuple[str, ...]
    # Values are int, float, str, Array, Graph, or tuples of those.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    captures: tuple[str, ...] = ()  # outer values that its subgraphs read
    index: int = -1  # its position in the model file; -1 for a node that a rewrite made
    stands_for: tuple["Node", ...] = field(default=(), compare=False, repr=False)  # what that rewrite replaced


@dataclass(frozen=True)
class Graph:
    """A model's graph, a subgraph, or a partition of either.

    Nodes are in topological order, and Constant nodes have moved into `constants`.
    The shapes in `types` are hints: nothing may rely on one without checking it at run time.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: Mapping[str, Array]
    types: Mapping[str, ValueType]  # has every input, constant and node output
    digest: str = ""  # equal only for graphs that are equal in all of the above; "" if not computed
