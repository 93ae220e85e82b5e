"""Which main loops to try, where there is no plan to name them."""

from collections.abc import Collection, Iterator

from rocm_ep._base.targets import Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32, INT8
from rocm_ep._compiler.primitives.tensor import Normalizer
from rocm_ep._compiler.selection.attention import Heads, fitting_tiles
from rocm_ep._compiler.selection.criteria import as_staged
from rocm_ep._compiler.selection.main_loops import (
    AttentionLoop,
    GemmLoop,
    MainLoop,
    NormalizationLoop,
    Operands,
    ReductionLoop,
    RowLength,
    Sharing,
    SimpleLoop,
    main_loops,
    matrix_units,
    ruled_loops,
)
from rocm_ep._compiler.selection.matrix_unit import matrix_unit
from rocm_ep._compiler.selection.tile_rules import RULED_GEMV, WIDEST
from rocm_ep._compiler.selection.tiles import Gemv
from rocm_ep._graph.model import Graph

_FEWEST_OF_A_KIND = 4  # nodes, for a model to be mostly of that kind
_USUAL_HEADS = (32, 64)


def reachable_loops(target: Target, options: CompileOptions, tuned: Collection[str]) -> Iterator[MainLoop]:
    """All that a model can get, where the tuning file names these tilings."""
    target = as_staged(target, options)
    for unit in matrix_units(target, options):
        for operands in Operands:
            yield from ruled_loops(target, unit, operands)
    yield from (
        loop for loop in main_loops(target, options) if not isinstance(loop, GemmLoop) or loop.tiling.name in tuned
    )


def basic_loops(target: Target, options: CompileOptions) -> Iterator[MainLoop]:
    """Every atom with each of its loads, the integer dot product, and the wave shuffle."""
    target = as_staged(target, options)
    for unit in matrix_units(target, options):
        if unit.dtype != INT8:
            yield from (ruled_loops(target, unit, way)[0] for way in (Operands.PLAIN, Operands.TRANSPOSED))
        elif unit.unsigned_left:
            smallest, *_, gemv = ruled_loops(target, unit, Operands.PLAIN)
            yield from (smallest, gemv)
    yield ReductionLoop(Sharing.BLOCK, finds_position=False)
    yield NormalizationLoop(Normalizer.SOFTMAX, RowLength.LONG)


def likely_loops(graph: Graph, target: Target, options: CompileOptions) -> Iterator[MainLoop]:
    """A guess at those of a graph that has not been lowered. A wrong one only costs time."""
    target = as_staged(target, options)
    convolutions, products = ([node for node in graph.nodes if node.op_type == name] for name in ("Conv", "MatMul"))
    nodes = max(convolutions, products, key=len)
    dtype = graph.types[nodes[len(nodes) // 2].outputs[0]].dtype if len(nodes) >= _FEWEST_OF_A_KIND else None
    if dtype is None or dtype not in (FLOAT16, FLOAT32):
        return
    yield SimpleLoop.POINTWISE
    unit = matrix_unit(target, options, dtype)
    if nodes is convolutions:
        yield from (loop for loop in ruled_loops(target, unit, Operands.PATCHES) if not isinstance(loop.tiling, Gemv))
        yield from ruled_loops(target, unit, Operands.TRANSFORMED)
        if any(node.op_type.endswith(("Pool", "ReduceMean")) for node in graph.nodes):
            yield from (ReductionLoop(way, finds_position=False) for way in (Sharing.SLICES, Sharing.THREAD))
            yield GemmLoop(unit, RULED_GEMV, Operands.PLAIN)  # of what was pooled
        if any(node.attributes.get("group", 1) != 1 for node in nodes):
            yield from (SimpleLoop.DEPTHWISE_RUNS, SimpleLoop.DEPTHWISE_PIXELS)
        return
    yield from (loop for loop in ruled_loops(target, unit, Operands.PLAIN) if loop.tiling != WIDEST.tile)
    if any(node.op_type == "Softmax" for node in graph.nodes):  # a transformer
        for_any_head = set.intersection(*({*fitting_tiles(target, unit, Heads(head, head))} for head in _USUAL_HEADS))
        yield from (AttentionLoop(unit, tile, _USUAL_HEADS[0]) for tile in for_any_head if not tile.is_tallest)
        yield NormalizationLoop(Normalizer.STANDARDIZE, RowLength.SHORT)
