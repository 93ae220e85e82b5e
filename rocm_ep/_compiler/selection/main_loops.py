"""The main loops that a kernel can have. Each launch names its own, and the self-test has a probe for each.

A main loop is a skeleton with the choices that change its code, apart from sizes and hooks. Its `str` is its name.
"""

import enum
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rocm_ep._base.targets import Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32, INT8, INT32, DType
from rocm_ep._compiler.primitives.tensor import Normalizer
from rocm_ep._compiler.selection.attention import LARGEST_HEAD, AttentionTile, Heads, fitting_tiles
from rocm_ep._compiler.selection.criteria import as_staged
from rocm_ep._compiler.selection.matrix_unit import ATOM_SIZE, MatrixUnit, matrix_unit
from rocm_ep._compiler.selection.sliding import Slide
from rocm_ep._compiler.selection.tile_rules import RULED_GEMV, broadest_rules
from rocm_ep._compiler.selection.tiles import GemmShape, Gemv, Tile, Tiling, catalogue, fitted, is_sliding, is_winograd


class Operands(enum.Enum):
    """How a GEMM gets them."""

    PLAIN = "along K"
    PATCHES = "as a convolution"
    FOUR_BITS = "with 4-bit weights"
    EIGHT_BITS = "with 8-bit weights"
    BY_BYTES = "with 4-bit weights and a row rounded to bytes"
    TRANSPOSED = "across K"
    TRANSFORMED = "as a transformed convolution"
    SLIDING = "as a sliding convolution"


_BYTE_DOT = "ByteDot"
CODE_BITS = {Operands.FOUR_BITS: 4, Operands.EIGHT_BITS: 8, Operands.BY_BYTES: 4}


@dataclass(frozen=True)
class GemmLoop:
    unit: MatrixUnit
    tiling: Tiling  # as the catalogue has it, before it is fitted to a narrow or shallow GEMM
    operands: Operands
    splits: bool = False

    @property
    def dot(self) -> str:
        """A GEMV's."""
        if self.operands is Operands.BY_BYTES:
            return _BYTE_DOT
        return self.unit.atom.code_dot if self.operands in CODE_BITS else self.unit.atom.dot

    def __str__(self) -> str:
        unit = self.unit
        if isinstance(self.tiling, Gemv):
            multiplier = f"{self.dot} of {unit.dtype}"
        else:
            multiplier = f"{'the group of ' * self.tiling.grouped}{unit.atom.name}, {unit.transport.value}"
        notes = ", unsigned" * unit.unsigned_left + ", split-K" * self.splits
        return f"{self.tiling.name} {self.operands.value} ({multiplier}{notes})"


@dataclass(frozen=True)
class AttentionLoop:
    unit: MatrixUnit
    tile: AttentionTile
    head: int = field(compare=False)  # a size that gets this tile
    keys_transposed: bool = False

    def __str__(self) -> str:
        keys = ", transposed" * self.keys_transposed
        return f"attention of {self.tile.name}{keys} ({self.unit.atom.name}, {self.unit.transport.value})"


@dataclass(frozen=True)
class DecodingLoop:
    dtype: DType

    def __str__(self) -> str:
        return f"decoding attention of {self.dtype}"


class RowLength(enum.Enum):
    SHORT = "rows that a wave holds"
    LONG = "rows that a block holds"
    ANY = "rows that are loaded for each pass"


@dataclass(frozen=True)
class NormalizationLoop:
    normalizer: Normalizer
    rows: RowLength

    def __str__(self) -> str:
        return f"{self.normalizer.name.lower()} of {self.rows.value}"


class Sharing(enum.Enum):
    """Who combines the terms of one result."""

    WAVE = "along rows by a wave"
    BLOCK = "along rows by a block"
    SLICES = "down columns in slices"
    THREAD = "by one thread"


@dataclass(frozen=True)
class ReductionLoop:
    sharing: Sharing
    finds_position: bool

    def __str__(self) -> str:
        return f"{'arg-reduction' if self.finds_position else 'reduction'} {self.sharing.value}"


class SimpleLoop(enum.Enum):
    POINTWISE = "elementwise"
    DEPTHWISE_RUNS = "depthwise by runs of pixels"
    DEPTHWISE_PIXELS = "depthwise by single pixels"
    PREFIX_BY_THREAD = "scan by a thread"
    PREFIX_BY_BLOCK = "scan by a block"
    MOMENTS = "pooling of moments"
    SEARCH = "binary search"
    SEGMENT = "ragged reduction"
    LAST_WRITER = "scatter"
    ACCUMULATION = "accumulating scatter"
    SORT = "sorting network"
    SUPPRESSION = "box suppression"
    STEPS = "recurrence in one launch"
    LINEAR_RECURRENCE = "linear attention"

    def __str__(self) -> str:
        return self.value


MainLoop = GemmLoop | AttentionLoop | DecodingLoop | NormalizationLoop | ReductionLoop | SimpleLoop


def implied_by(loop: MainLoop) -> set[MainLoop]:
    """The loop, and those whose code is a part of its own."""
    if not isinstance(loop, GemmLoop) or isinstance(loop.tiling, Gemv):
        return {loop}
    operands = (loop.operands, Operands.PLAIN) if loop.operands is Operands.PATCHES else (loop.operands,)
    return {replace(loop, operands=way, splits=splits) for way in operands for splits in (loop.splits, False)}


def main_loops(target: Target, options: CompileOptions) -> Iterator[MainLoop]:
    """All that a plan can have, with any tuning file."""
    target = as_staged(target, options)
    for unit in matrix_units(target, options):
        for tiling, operands in itertools.product(catalogue(target), Operands):
            if can_serve(tiling, unit, operands, target):
                may_split = isinstance(tiling, Tile) and tiling.may_split
                yield from (GemmLoop(unit, tiling, operands, splits) for splits in (False, True)[: 1 + may_split])
        if unit.dtype != INT8:
            yield from _attention_loops(target, unit)
    yield from map(DecodingLoop, (FLOAT32, FLOAT16))
    yield from itertools.starmap(NormalizationLoop, itertools.product(Normalizer, RowLength))
    yield from itertools.starmap(ReductionLoop, itertools.product(Sharing, (False, True)))
    yield from SimpleLoop


def ruled_loops(target: Target, unit: MatrixUnit, operands: Operands) -> list[GemmLoop]:
    """Those that a GEMM can have when nothing has been tuned, the smallest tile first."""
    rules = broadest_rules(target, _least_shape(unit, operands))
    splitting = {rules.smallest, *(rule.tile for rule in rules.larger if rule.split_chunks)}
    tilings: list[Tiling] = [rules.smallest, *(rule.tile for rule in reversed(rules.larger)), RULED_GEMV]
    serving = (tiling for tiling in tilings if can_serve(tiling, unit, operands, target))
    return [GemmLoop(unit, tiling, operands, tiling in splitting) for tiling in serving]


def _attention_loops(target: Target, unit: MatrixUnit) -> list[AttentionLoop]:
    """Each with a head that is quick to compile, but long enough to be swizzled where tiles can be."""
    best = 32 if unit.is_staged else 64
    heads = sorted(range(ATOM_SIZE, LARGEST_HEAD + 1, ATOM_SIZE), key=lambda head: abs(head - best))
    loops = (
        AttentionLoop(unit, tile, head, transposed)
        for transposed, head in itertools.product((False, True), heads)
        for tile in fitting_tiles(target, unit, Heads(head, head, transposed))
    )
    return list(dict.fromkeys(loops))


def can_serve(tiling: Tiling, unit: MatrixUnit, operands: Operands, target: Target) -> bool:
    if operands in CODE_BITS and unit.dtype == INT8:
        return False
    if operands is Operands.BY_BYTES:
        return isinstance(tiling, Gemv) and target.byte_atom.dot == _BYTE_DOT
    if (operands is Operands.TRANSFORMED) != is_winograd(tiling) or (operands is Operands.SLIDING) != is_sliding(
        tiling
    ):
        return False
    return fitted(tiling, _least_shape(unit, operands), target) is not None


def _least_shape(unit: MatrixUnit, operands: Operands) -> GemmShape:
    if operands in (Operands.TRANSFORMED, Operands.SLIDING):  # the rules want a layer of some size
        slide = Slide(lines=16, width=256, taps=9, dilation=1, channels=64, last_channels=64)
        return GemmShape(unit, 1, 16 * 256, 64, 9 * 64, transposed=False, gathers=True, has_weights=True, slide=slide)
    transposed, gathers = operands is Operands.TRANSPOSED, operands is Operands.PATCHES
    return GemmShape(unit, 1, 1, 1, 1, transposed, gathers, has_weights=operands in (Operands.PLAIN, Operands.PATCHES))


def matrix_units(target: Target, options: CompileOptions) -> list[MatrixUnit]:
    units = [matrix_unit(target, options, result) for result in (FLOAT32, FLOAT16, INT32)]
    return list(dict.fromkeys([*units, replace(units[-1], unsigned_left=True)]))
