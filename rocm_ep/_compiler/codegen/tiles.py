"""The ways to spread a matrix product over blocks."""

from dataclasses import dataclass, replace

from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.loops import power_of_two_at_least
from rocm_ep._compiler.codegen.matrix import ATOM_SIZE, MatrixUnit, sums_bytes
from rocm_ep._compiler.primitives.dtypes import FLOAT16
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds

_FEWEST_CHUNKS = 4
_MOST_PADDING = 4 / 3
_LARGEST_SPLIT_TILE = 64 * 64
_FEWEST_SLICED_ROWS = 128
_FEWEST_SLICED_COLUMNS = {32: 128, 64: 64}  # by the size of a wave
_SLICE_ROWS = 64
_NARROWEST_GROUP_TILE = 32


@dataclass(frozen=True)
class Product:
    unit: MatrixUnit
    batch: Dim
    rows: Dim
    columns: Dim
    depth: Dim
    transposed: bool  # the right operand runs across K
    gathers: bool  # the left operand is a convolution's patches

    @property
    def key(self) -> str:
        """What a tuning file knows it by."""
        sizes = (size if isinstance(size, int) else "?" for size in (self.columns, self.depth))
        kind = "conv" if self.gathers else "transposed" if self.transposed else "plain"
        return " ".join(map(str, (kind, self.unit.atom.name, self.unit.transport, *sizes)))


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    chunks: int  # along K, in one step
    stages: int
    layers: int = 1  # the groups of waves that share a step
    threads: int = 256
    grouped: bool = False  # it uses the target's group atom
    resident: int = 1  # blocks that must fit in a compute unit's registers

    @property
    def name(self) -> str:
        shape = f"{self.rows}x{self.columns}x{self.chunks}"
        return f"{'group' if self.grouped else 'tile'}-{shape}-s{self.stages}-l{self.layers}-t{self.threads}"

    @property
    def may_split(self) -> bool:
        return self.rows * self.columns <= _LARGEST_SPLIT_TILE

    def waves(self, wave_size: int) -> tuple[int, int]:
        """Down and across. A wave's part is as square as can be, since that reads the least LDS."""
        if self.grouped:
            return self.rows // ATOM_SIZE, 1
        down = across = 1
        while down * across * self.layers * wave_size < self.threads:
            height, width = self.rows // down, self.columns // across
            if max(height, width) == ATOM_SIZE:
                break
            down, across = (down * 2, across) if height >= width else (down, across * 2)
        return down, across

    def count(self, product: Product) -> Dim:
        return product.batch * dims.ceil_div(product.rows, self.rows) * dims.ceil_div(product.columns, self.columns)

    def steps(self, product: Product) -> Dim:
        return dims.ceil_div(product.depth, self.chunks * product.unit.chunk)

    def lds_bytes(self, product: Product) -> int:
        unit, depth = product.unit, self.chunks * product.unit.chunk
        right = (depth, self.columns) if product.transposed else (self.columns, depth)
        stage = unit.tile_bytes(self.rows, depth) + unit.tile_bytes(*right, across_k=product.transposed)
        is_large = self.rows >= _FEWEST_SLICED_ROWS and self.columns >= _FEWEST_SLICED_COLUMNS[unit.wave_size]
        slices = self.rows // _SLICE_ROWS if unit.is_staged and is_large else 1
        return max(self.stages * stage, self.layers * sums_bytes(self.rows // slices, self.columns))


@dataclass(frozen=True)
class Gemv:
    """No tile: some threads share each vector of outputs."""

    chunks: int  # for each thread

    @property
    def name(self) -> str:
        return f"gemv-{self.chunks}"


Tiling = Tile | Gemv


def group_tile(rows: int, columns: int, stages: int, resident: int = 1) -> Tile:
    return Tile(rows, columns, 8, stages, threads=2 * rows, grouped=True, resident=resident)


_GROUP_TILES = (
    group_tile(128, 256, 4),
    group_tile(128, 192, 5),
    group_tile(256, 128, 4),
    group_tile(128, 128, 3, 2),
    group_tile(128, 128, 6),
    group_tile(128, 96, 4, 2),
    group_tile(128, 64, 4, 2),
    group_tile(64, 128, 4),
    group_tile(64, 64, 4),
    group_tile(64, 64, 7),
    group_tile(64, 32, 8),
)
_DIRECT_TILES = (
    Tile(128, 128, 8, 3, threads=128),
    Tile(128, 64, 8, 3),
    Tile(64, 64, 8, 3, threads=128),
    Tile(64, 64, 8, 4, 2),
    Tile(64, 64, 8, 6, 2),
    Tile(64, 32, 8, 4, 2),
    Tile(64, 32, 8, 8, 2),
    Tile(64, 32, 16, 4, 4),
    Tile(32, 32, 16, 4, 4),
    Tile(32, 16, 16, 4, 4),
    Tile(16, 16, 32, 4, 8),
)
# Copies that pass through registers cannot run further ahead than one step.
_STAGED_TILES = (
    Tile(256, 128, 8, 1),
    Tile(256, 128, 4, 2),
    Tile(128, 128, 8, 1, threads=128),
    Tile(128, 128, 8, 1, resident=2),
    Tile(128, 128, 8, 1, threads=512),
    Tile(128, 128, 4, 2),
    Tile(128, 64, 8, 1, threads=128),
    Tile(128, 64, 8, 1),
    Tile(128, 64, 4, 2),
    Tile(64, 64, 8, 1, threads=128),
    Tile(64, 64, 8, 2),
    Tile(64, 64, 16, 1, 2),
    Tile(64, 32, 16, 2, 2),
    Tile(32, 32, 16, 2, 4),
    Tile(32, 32, 16, 1, 4),
    Tile(32, 32, 32, 1, 4),
    Tile(32, 16, 32, 2, 4),
)
_GEMVS = (Gemv(1), Gemv(3))


def catalogue(target: Target) -> tuple[Tiling, ...]:
    """All that a tuner may try."""
    tiles = _DIRECT_TILES if target.async_copy else _STAGED_TILES
    return *tiles, *(_GROUP_TILES if target.group_atom else ()), *_GEMVS


def fitted(tiling: Tiling, product: Product, target: Target) -> Tiling | None:
    """The tiling with no more columns and depth than the product has use for; None if it cannot serve."""
    if isinstance(tiling, Gemv):
        return None if product.transposed else tiling
    if tiling.grouped and (product.transposed or product.unit.dtype != FLOAT16):
        return None
    tile = _shortened(_narrowed(tiling, product.columns), product)
    while tile.lds_bytes(product) > target.lds_bytes:
        if tile.stages <= 2:
            return None
        tile = replace(tile, stages=tile.stages - 1)
    return tile


def _narrowed(tile: Tile, columns: Dim) -> Tile:
    if isinstance(columns, int):
        unit = _NARROWEST_GROUP_TILE if tile.grouped else ATOM_SIZE
        least = columns + -columns % unit
        while tile.columns % (2 * unit) == 0 and columns + -columns % tile.columns > least * _MOST_PADDING:
            tile = replace(tile, columns=tile.columns // 2)
    return tile


def _shortened(tile: Tile, product: Product) -> Tile:
    unit = product.unit
    needed = -(-bounds(product.depth)[1] // unit.chunk)
    chunks = tile.chunks if tile.grouped else min(tile.chunks, max(power_of_two_at_least(needed), _FEWEST_CHUNKS))
    layers = min(max(tile.layers * chunks // tile.chunks, 1), chunks * unit.chunk // unit.atom.depth)
    return replace(tile, chunks=chunks, layers=layers, stages=min(tile.stages, 2) if needed <= chunks else tile.stages)
