"""Fused attention, which never stores its scores, and its tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rocm_ep._base.targets import Target
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Loop, Skeleton
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.matrix_unit import ATOM_SIZE, SUM_BYTES, MatrixUnit, sums_bytes
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import first_that_applies
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable

LARGEST_HEAD = 128  # its tiles fit every card's LDS, in float32 too
_MOST_THREADS = 256


@dataclass(frozen=True)
class AttentionTile:
    queries: int
    keys: int

    @property
    def name(self) -> str:
        return f"{self.queries} queries by {self.keys} keys"

    def waves(self, wave_size: int) -> tuple[int, int]:
        down = self.queries // ATOM_SIZE
        return down, min(self.keys // ATOM_SIZE, _MOST_THREADS // wave_size // down)

    def lds_bytes(self, unit: MatrixUnit, head: int, value_head: int) -> int:
        head, value_head = (size + -size % ATOM_SIZE for size in (head, value_head))
        tiles = unit.tile_bytes(self.queries + self.keys, head) + unit.tile_bytes(self.keys, value_head, across_k=True)
        tiles += unit.padded_bytes(self.queries, self.keys) + sums_bytes(self.queries, self.keys)
        return max(tiles, sums_bytes(self.queries, value_head)) + self.queries * SUM_BYTES


@dataclass(frozen=True, eq=False)
class Attention(Skeleton):
    """Sums softmax(`score`) * `value` over `key_index`.

    `score` is a function of the skeleton's result, which is `query * key` summed over `depth`.
    """

    batch: Loop
    queries: Loop
    column: Variable
    key_index: Variable
    depth: Variable
    query: Expression
    key: Expression
    value: Expression
    score: Expression
    zero_undefined_rows: bool  # a row whose softmax is NaN gives zeros
    unit: MatrixUnit = field(compare=False)
    tiles: Sequence[tuple[AttentionTile, Dim]] = field(compare=False)  # each with the condition that it is the one

    @property
    def factors(self) -> tuple[Expression, ...]:
        return self.query, self.key, self.value

    @property
    def absorbing(self) -> tuple[tuple[Expression, Loop], ...]:
        return ((self.score, (*self.batch, *self.queries, self.key_index)),)


def attention_tiles(
    criteria: Criteria, unit: MatrixUnit, batch: Dim, queries: Dim, head: int, value_head: int
) -> list[tuple[AttentionTile, Dim]]:
    """A tall tile where it still fills the GPU, and else a short one."""
    candidates = []
    for tile in fitting_tiles(criteria.target, unit, head, value_head):
        fills = dims.at_least(batch * dims.ceil_div(queries, tile.queries), criteria.units_to_fill)
        candidates.append((tile, dims.all_of([dims.less(tile.queries, 2 * queries), fills])))
    return list(first_that_applies(candidates))


def fitting_tiles(target: Target, unit: MatrixUnit, head: int, value_head: int) -> Iterator[AttentionTile]:
    """The tallest first. Each has as many keys as LDS has room for."""
    # 16 queries by 32 keys make two waves, and on RDNA those lack the registers to stage such long heads.
    shortest = 32 if (target.vendor, target.wave_size) == ("amd", 32) else 16
    tall = (AttentionTile(queries=64, keys=64), AttentionTile(queries=64, keys=32))
    short = (AttentionTile(queries=16, keys=64), AttentionTile(queries=shortest, keys=32))
    for tiles in (tall, short):
        fitting = (tile for tile in tiles if tile.lds_bytes(unit, head, value_head) <= target.lds_bytes)
        if (tile := next(fitting, None)) is not None:
            yield tile
