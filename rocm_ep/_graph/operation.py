"""Tells whether two nodes give the same outputs for the same inputs."""

from collections.abc import Hashable

import numpy as np

from rocm_ep._graph.model import Node

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def operation_of(node: Node) -> Hashable | None:
    """Equal for nodes that do. None for one that draws random numbers or has a subgraph."""
    if node.op_type.startswith(_RANDOM):
        return None
    attributes: list[Hashable] = []
    for name, value in sorted(node.attributes.items()):
        if isinstance(value, np.ndarray):
            attributes.append((name, value.dtype, value.shape, value.tobytes()))
        elif all(isinstance(item, int | float | str) for item in (value if isinstance(value, tuple) else (value,))):
            attributes.append((name, repr(value)))  # repr tells -0.0 from 0.0
        else:
            return None
    return node.domain, node.op_type, node.opset, tuple(map(bool, node.outputs)), tuple(attributes)
