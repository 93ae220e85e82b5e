"""The tiles that serve a GEMM when nothing has been tuned. docs/speed.md says how they were chosen."""

from dataclasses import dataclass, replace

from rocm_ep._base.targets import Target
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32
from rocm_ep._compiler.selection.tiles import GemmShape, Gemv, Tile, group_tile


@dataclass(frozen=True)
class Rule:
    """The tile serves if it makes this many blocks for every eight compute units."""

    tile: Tile
    fewest: int
    most: int | None = None


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Each tile is one more kernel to compile for every GEMM, so there are few."""

    larger: tuple[Rule, ...]
    smallest: Tile
    filled: int  # K is split until there are this many blocks for every eight compute units,
    fewest_chunks: int  # as long as each block keeps this much of it


RULED_GEMV = Gemv(chunks=1)
_WHOLE_ROUND = Rule(group_tile(128, 192, stages=5), fewest=7, most=8)
_GROUPED = Rules(
    larger=(
        Rule(group_tile(128, 128, stages=3, resident=2), fewest=8),
        Rule(group_tile(128, 128, stages=6), fewest=2),
        Rule(group_tile(64, 64, stages=7), fewest=4),
    ),
    smallest=group_tile(64, 32, stages=8),
    filled=8,
    fewest_chunks=72,
)
_DIRECT_HALF = Rules(
    larger=(
        Rule(Tile(128, 128, chunks=8, stages=3, threads=128), fewest=2),
        Rule(Tile(64, 64, chunks=8, stages=4, layers=2), fewest=4),
    ),
    smallest=Tile(32, 32, chunks=16, stages=4, layers=4),
    filled=8,
    fewest_chunks=96,
)
_DIRECT_FLOAT = replace(
    _DIRECT_HALF,
    larger=(
        Rule(Tile(128, 64, chunks=8, stages=3), fewest=6),
        Rule(Tile(64, 32, chunks=16, stages=4, layers=4), fewest=4),
    ),
)
_STAGED_HALF = Rules(
    larger=(
        Rule(Tile(128, 128, chunks=8, stages=1, threads=128), fewest=32),
        Rule(Tile(128, 64, chunks=8, stages=1, threads=128), fewest=8),
    ),
    smallest=Tile(32, 32, chunks=16, stages=2, layers=4),
    filled=24,
    fewest_chunks=72,
)
_STAGED_FLOAT = Rules(
    larger=(Rule(Tile(128, 64, chunks=8, stages=1, threads=128), fewest=8),),
    smallest=Tile(32, 32, chunks=16, stages=2, layers=4),
    filled=16,
    fewest_chunks=96,
)
# With more, fewer of RDNA's waves fit, and a block of waves of 64 leaves SIMDs idle.
_AMD_SUMS_PER_THREAD = 32


def find_rules(target: Target, shape: GemmShape) -> Rules:
    if target.group_atom and shape.unit.dtype == FLOAT16 and not shape.transposed:
        divides = isinstance(shape.columns, int) and shape.columns % _WHOLE_ROUND.tile.columns == 0
        return replace(_GROUPED, larger=(_WHOLE_ROUND,) * divides + _GROUPED.larger)
    if target.async_copy:
        return _DIRECT_FLOAT if shape.unit.dtype == FLOAT32 else _DIRECT_HALF
    # Halves that are widened before each FMA cost what floats do, in time and in registers.
    rules = _STAGED_FLOAT if shape.unit.dtype == FLOAT32 or shape.unit.atom.widens else _STAGED_HALF
    return _for_amd(rules, target) if target.vendor == "amd" else rules


def ruled_tiles(target: Target, shape: GemmShape) -> list[Tile]:
    """Those that the rules can give it with any number of columns, the smallest first."""
    rules = find_rules(target, replace(shape, columns=_WHOLE_ROUND.tile.columns))
    return [rules.smallest, *(rule.tile for rule in reversed(rules.larger))]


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
