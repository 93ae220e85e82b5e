"""For a partition that can be compiled only once its inputs are at hand."""

from collections.abc import Sequence
from dataclasses import replace

from rocm_ep._graph.model import Graph


def with_input_shapes(graph: Graph, shapes: Sequence[tuple[int | None, ...]]) -> Graph:
    """A declared shape stays, if the one given has its rank and adds nothing."""
    types = dict(graph.types)
    for name, shape in zip(graph.inputs, shapes, strict=True):
        known = types[name].shape
        if known is None or len(known) != len(shape) or any(size is not None for size in shape):
            types[name] = replace(types[name], shape=shape)
    return replace(graph, types=types)
