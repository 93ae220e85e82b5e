"""Compiles a partition again, for inputs whose ranks the model does not declare, or declares wrongly.

Each plan comes with a pattern for each input. A host keeps its plans, and asks for another when the inputs fit none.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rocm_ep._base.errors import ModelError, NeedsInputShapesError
from rocm_ep._graph.model import Graph

_Compiled = TypeVar("_Compiled")

Shape = tuple[int, ...]


class InputPattern(NamedTuple):
    """What a plan requires of one input. None stands for any."""

    rank: int | None = None
    length: int | None = None  # of a vector


def fits(patterns: Sequence[InputPattern], shapes: Sequence[Shape]) -> bool:
    for (rank, length), shape in zip(patterns, shapes, strict=True):
        if rank is not None and (len(shape) != rank or (length is not None and shape[0] != length)):
            return False
    return True


def declared_patterns(graph: Graph) -> tuple[InputPattern, ...]:
    """Those of a plan for `graph` as it is. A rank inferred from a stale declaration inside a subgraph can be wrong."""
    shapes = (graph.types[name].shape for name in graph.inputs)
    return tuple(InputPattern(None if shape is None else len(shape)) for shape in shapes)


def compile_for_inputs(
    graph: Graph, dtypes: Sequence[np.dtype[Any]], shapes: Sequence[Shape], compile_graph: Callable[[Graph], _Compiled]
) -> tuple[tuple[InputPattern, ...], _Compiled]:
    """Assumes as little about the inputs as will compile. `compile_graph` gets graphs that have no digest yet."""
    ranks = tuple(InputPattern(len(shape)) for shape in shapes)
    lengths = tuple(
        InputPattern(1, shape[0]) if len(shape) == 1 and dtype.kind in "iu" else pattern
        for dtype, shape, pattern in zip(dtypes, shapes, ranks, strict=True)
    )
    # Lengths come last, or a list of token ids would be compiled for each of its lengths.
    for patterns in dict.fromkeys((declared_patterns(graph), ranks, lengths)):
        if fits(patterns, shapes):
            with suppress(NeedsInputShapesError):
                return patterns, compile_graph(_narrowed(graph, patterns))
    raise ModelError(
        f"rocm-ep cannot tell the rank of a value from the shapes of {list(graph.inputs)}. "
        "Run this model on CPUExecutionProvider."
    )


def _narrowed(graph: Graph, patterns: Sequence[InputPattern]) -> Graph:
    """A declared shape stays, if the pattern has its rank and adds nothing."""
    types = dict(graph.types)
    for name, (rank, length) in zip(graph.inputs, patterns, strict=True):
        known = types[name].shape
        if rank is not None and (known is None or len(known) != rank or length is not None):
            types[name] = replace(types[name], shape=(length,) * rank)
    return replace(graph, types=types, digest="")
