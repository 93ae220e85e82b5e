"""Chooses the tilings of a matrix product."""

from dataclasses import dataclass, replace

from rocm_ep._codegen.loops import power_of_two_at_least
from rocm_ep._codegen.matrix import ATOM_SIZE, MatrixUnit, sums_bytes
from rocm_ep._symbolic.polynomial import Dim, bounds
from rocm_ep._targets import Target

_THREADS = 256
_FEWEST_CHUNKS = 4
_MOST_PADDING = 4 / 3


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    chunks: int  # along K, in one step
    layers: int  # the groups of waves that share a step
    stages: int
    # It is chosen only if it makes this many blocks for every four compute units.
    blocks_wanted: int

    def waves(self, wave_size: int) -> tuple[int, int]:
        """Down and across. A wave's part is as square as can be, since that reads the least LDS."""
        down = across = 1
        while down * across * self.layers * wave_size < _THREADS:
            height, width = self.rows // down, self.columns // across
            if max(height, width) == ATOM_SIZE:
                break
            down, across = (down * 2, across) if height > width else (down, across * 2)
        return down, across

    def lds_bytes(self, unit: MatrixUnit, *, transposed: bool) -> int:
        depth = self.chunks * unit.chunk
        right = unit.tile_bytes(depth, self.columns) if transposed else unit.tile_bytes(self.columns, depth)
        stage = unit.tile_bytes(self.rows, depth) + right
        return max(self.stages * stage, self.layers * sums_bytes(self.rows, self.columns))


# Largest first. Copies that pass through registers cannot run further ahead than one step.
_DIRECT_TILES = (Tile(128, 128, 8, 1, 3, 4), Tile(64, 64, 8, 2, 4, 2), Tile(32, 32, 16, 4, 4, 0))
_STAGED_TILES = (Tile(128, 64, 4, 1, 2, 4), Tile(32, 32, 16, 4, 2, 0))


def tilings(target: Target, unit: MatrixUnit, columns: Dim, depth: Dim, *, transposed: bool) -> list[Tile]:
    result = []
    for tile in _DIRECT_TILES if target.async_copy else _STAGED_TILES:
        tile = _shortened(_narrowed(tile, columns), unit, depth)
        while tile.stages > 2 and tile.lds_bytes(unit, transposed=transposed) > target.lds_bytes:
            tile = replace(tile, stages=tile.stages - 1)
        result.append(tile)
    return result


def _narrowed(tile: Tile, columns: Dim) -> Tile:
    if isinstance(columns, int):
        least = columns + -columns % ATOM_SIZE
        while tile.columns > ATOM_SIZE and columns + -columns % tile.columns > least * _MOST_PADDING:
            tile = replace(tile, columns=tile.columns // 2)
    return tile


def _shortened(tile: Tile, unit: MatrixUnit, depth: Dim) -> Tile:
    needed = -(-bounds(depth)[1] // unit.chunk)
    chunks = min(tile.chunks, max(power_of_two_at_least(needed), _FEWEST_CHUNKS))
    layers = min(max(tile.layers * chunks // tile.chunks, 1), chunks * unit.chunk // unit.atom.depth)
    return replace(tile, chunks=chunks, layers=layers, stages=2 if needed <= chunks else tile.stages)
