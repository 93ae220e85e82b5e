"""Fused attention, which never stores its scores, and its tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rocm_ep._base.targets import Target
from rocm_ep._compiler.primitives.dtypes import FLOAT16
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Loop, Skeleton
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.decoding import Decoding
from rocm_ep._compiler.selection.matrix_unit import ATOM_SIZE, SUM_BYTES, MatrixUnit, sums_bytes
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import first_that_applies
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, terms

LARGEST_HEAD = 256
_WAVES = 4
_FEWEST_QUERIES_FOR_THE_TALLEST = 512
_SCALAR_FRAGMENT_REGISTERS = {4: 40, 2: 60}  # what an atom of FMAs takes beyond a matrix unit's, by element size
_SECOND_ROW_REGISTERS = 40  # what AMD's fragments and masks take for a wave's second row of atoms
_MOST_BUSY_REGISTERS = {"amd": 184, "nvidia": 208}  # of 256. The rest are for addresses, masks and fragments.


@dataclass(frozen=True)
class Heads:
    size: int
    value_size: int
    keys_transposed: bool = False  # their memory runs along the keys, and not along the head


@dataclass(frozen=True)
class AttentionTile:
    queries: int
    keys: int

    @property
    def name(self) -> str:
        return f"{self.queries} queries by {self.keys} keys"

    @property
    def is_tallest(self) -> bool:
        return self.queries > _WAVES * ATOM_SIZE

    @property
    def fewest_queries(self) -> int:
        return _FEWEST_QUERIES_FOR_THE_TALLEST if self.is_tallest else self.queries // 2 + 1

    @property
    def waves(self) -> tuple[int, int]:
        """Down and across."""
        down = min(self.queries // ATOM_SIZE, _WAVES)
        return down, min(self.keys // ATOM_SIZE, _WAVES // down)

    def lds_bytes(self, unit: MatrixUnit, heads: Heads) -> int:
        head, value_head = _padded(heads.size), _padded(heads.value_size)
        keys = (head, self.keys) if heads.keys_transposed else (self.keys, head)
        tiles = unit.tile_bytes(self.queries, head) + unit.tile_bytes(*keys, across_k=heads.keys_transposed)
        tiles += unit.tile_bytes(self.keys, value_head, across_k=True)
        if not unit.atom.chains:
            tiles += unit.padded_bytes(self.queries, self.keys)
        down, across = self.waves
        return max(tiles, across * (sums_bytes(down * ATOM_SIZE, value_head) + 2 * down * ATOM_SIZE * SUM_BYTES))

    def busy_registers(self, unit: MatrixUnit, heads: Heads) -> int:
        """A lane's share of the output, of the scores, and of a tile on its way to LDS."""
        down, across = self.waves
        sums = self.queries * (across * _padded(heads.value_size) + self.keys) * SUM_BYTES
        staged = unit.is_staged * self.keys * _padded(max(heads.size, heads.value_size)) * unit.dtype.itemsize
        fragments = _SCALAR_FRAGMENT_REGISTERS[unit.dtype.itemsize] if unit.atom.depth == unit.chunk else 0
        if self.is_tallest and not unit.atom.reads_swizzled:
            fragments += _SECOND_ROW_REGISTERS
        return fragments + (sums + staged) // (down * across * unit.wave_size * SUM_BYTES)


def _padded(head: int) -> int:
    return head + -head % ATOM_SIZE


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
    sink: Expression | None  # the score of one more key, whose value is zero
    zero_undefined_rows: bool  # a row whose softmax is NaN gives zeros
    unit: MatrixUnit = field(compare=False)
    heads: Heads = field(compare=False)
    tiles: Sequence[tuple[AttentionTile, Dim]] = field(compare=False)  # each with the condition that it is the one
    decoding: Decoding | None = field(compare=False)  # which comes before the tiles

    @property
    def factors(self) -> tuple[Expression, ...]:
        return self.query, self.key, self.value

    @property
    def absorbing(self) -> tuple[tuple[Expression, Loop], ...]:
        return ((self.score, (*self.batch, *self.queries, self.key_index)),)


def attention_tiles(
    criteria: Criteria, unit: MatrixUnit, batch: Dim, queries: Dim, heads: Heads
) -> list[tuple[AttentionTile, Dim]]:
    """A tall tile where it still fills the GPU, and else a short one. There is none for heads that are too long."""
    candidates = []
    # A free length is usually a sentence's, and not worth the tallest tile's time to compile. An image's pixels are.
    may_be_long = all(len(monomial) != 1 for monomial, _ in terms(queries))
    for tile in fitting_tiles(criteria.target, unit, heads):
        if tile.is_tallest and not may_be_long:
            continue
        rounds = 2 if tile.is_tallest else 1  # or its last, part-filled round costs more than it gains
        fills = dims.at_least(batch * dims.ceil_div(queries, tile.queries), rounds * criteria.units_to_fill)
        candidates.append((tile, dims.all_of([dims.at_least(queries, tile.fewest_queries), fills])))
    return list(first_that_applies(candidates))


def fitting_tiles(target: Target, unit: MatrixUnit, heads: Heads) -> Iterator[AttentionTile]:
    """The tallest first. Each has as many keys as LDS and the registers have room for."""
    tall = [AttentionTile(queries=64, keys=keys) for keys in (64, 32, 16)]
    short = [AttentionTile(queries=16, keys=64), *(AttentionTile(queries=32, keys=keys) for keys in (32, 16))]
    # Matrix units outrun LDS unless two atoms share each fragment of the keys and values.
    # With 64 keys, only one block would fit the LDS of an Instinct's compute unit.
    tallest = [AttentionTile(queries=128, keys=keys) for keys in ((64, 32) if unit.wave_size == 32 else (32,))]
    tallest *= unit.atom.chains and unit.dtype == FLOAT16
    for tiles in (tallest, tall, short):
        fitting = (
            tile
            for tile in tiles
            if tile.lds_bytes(unit, heads) <= target.lds_bytes
            and tile.busy_registers(unit, heads) <= _MOST_BUSY_REGISTERS[target.vendor]
        )
        if (tile := next(fitting, None)) is not None:
            yield tile
