"""The tiles that serve a product when nothing has been tuned. docs/speed.md says how they were chosen."""

from dataclasses import dataclass, replace

from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.tiles import Product, Tile, group_tile
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32


@dataclass(frozen=True)
class Rule:
    """The tile serves if it makes this many blocks for every eight compute units."""

    tile: Tile
    fewest: int
    most: int | None = None


@dataclass(frozen=True)
class Rules:
    """Each tile is one more kernel to compile for every product, so there are few."""

    larger: tuple[Rule, ...]
    smallest: Tile
    filled: int  # K is split until there are this many blocks for every eight compute units,
    fewest_chunks: int  # as long as each block keeps this much of it


_WHOLE_ROUND = Rule(group_tile(128, 192, 5), 7, 8)
_GROUPED = (Rule(group_tile(128, 128, 3, 2), 8), Rule(group_tile(128, 128, 6), 2), Rule(group_tile(64, 64, 7), 4))
_DIRECT_HALF = Rules(
    (Rule(Tile(128, 128, 8, 3, threads=128), 2), Rule(Tile(64, 64, 8, 4, 2), 4)), Tile(32, 32, 16, 4, 4), 8, 96
)
_DIRECT_FLOAT = Rules((Rule(Tile(128, 64, 8, 3), 6), Rule(Tile(64, 32, 16, 4, 4), 4)), Tile(32, 32, 16, 4, 4), 8, 96)
_STAGED_HALF = Rules(
    (Rule(Tile(128, 128, 8, 1, threads=128), 32), Rule(Tile(128, 64, 8, 1, threads=128), 8)),
    Tile(32, 32, 16, 2, 4),
    24,
    72,
)
_STAGED_FLOAT = Rules((Rule(Tile(128, 64, 8, 1, threads=128), 8),), Tile(32, 32, 16, 2, 4), 16, 96)
# With more, RDNA runs out of registers, and a block of waves of 64 leaves SIMDs idle.
_AMD_SUMS_PER_THREAD = 32


def find_rules(target: Target, product: Product) -> Rules:
    if target.group_atom and product.unit.dtype == FLOAT16 and not product.transposed:
        divides = isinstance(product.columns, int) and product.columns % _WHOLE_ROUND.tile.columns == 0
        return Rules((_WHOLE_ROUND,) * divides + _GROUPED, group_tile(64, 32, 8), 8, 72)
    if target.async_copy:
        return _DIRECT_FLOAT if product.unit.dtype == FLOAT32 else _DIRECT_HALF
    rules = _STAGED_FLOAT if product.unit.dtype == FLOAT32 else _STAGED_HALF
    return _for_amd(rules, target) if target.vendor == "amd" else rules


def _for_amd(rules: Rules, target: Target) -> Rules:
    """The same shapes at the same sizes. docs/amd-kernels.md has the figures behind each change."""
    larger = tuple(
        replace(rule, tile=replace(rule.tile, threads=rule.tile.rows * rule.tile.columns // _AMD_SUMS_PER_THREAD))
        for rule in rules.larger
    )
    # Two stages take over half of the 64 KiB that an Instinct's compute unit has.
    return replace(
        rules, larger=larger, smallest=replace(rules.smallest, stages=1) if target.wave_size == 64 else rules.smallest
    )
