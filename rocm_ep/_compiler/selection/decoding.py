"""Attention for a few queries, as in generation: when it is used, and how its keys are shared among blocks."""

from dataclasses import dataclass

from rocm_ep._compiler.primitives.tensor import Loop
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.matrix_unit import CHUNK_BYTES, SUM_BYTES, MatrixUnit
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import power_of_two_at_least
from rocm_ep._compiler.symbolic.indexing import count, extents
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, common_divisor, terms
from rocm_ep._plan.program import COUNTER_COUNT

THREADS = 256
_LANE_FEATURES = 8
_MOST_LANES = 32  # the narrowest wave
_MOST_ROWS = 8
_MOST_ROWS_OF_A_DEEP_STEP = 4
_MOST_READINGS = 4  # of one head's keys, where a block has no room for all its queries
_FEWEST_KEYS = 128  # where their number is fixed
_MOST_SPLITS = 64
# For a compute unit to have registers for two blocks. Squeezing a larger one into those makes it slower.
_MOST_ROWS_OF_A_PAIR = {"amd": _MOST_ROWS, "nvidia": 2}


@dataclass(frozen=True)
class DecodingBlock:
    rows: int  # queries, which share each key as it is read
    lanes: int  # threads that share a key
    features: int  # of each lane

    @property
    def depth(self) -> int:
        """The keys that each thread has in flight."""
        return 4 if self.rows <= _MOST_ROWS_OF_A_DEEP_STEP else 2

    @property
    def step(self) -> int:
        return THREADS // self.lanes * self.depth

    @property
    def sums(self) -> int:
        """With each row's peak and total."""
        return self.rows * (self.lanes * self.features + CHUNK_BYTES // SUM_BYTES)

    def lds_bytes(self, wave_size: int) -> int:
        return THREADS // wave_size * self.sums * SUM_BYTES + CHUNK_BYTES


@dataclass(frozen=True)
class Decoding:
    block: DecodingBlock
    condition: Dim  # that it runs, in place of a tile
    sets: Dim  # of queries, each for one block's rows
    splits: Dim  # the blocks of each set. The kernel leaves idle those that the visible keys cannot occupy.


def choose_decoding(
    criteria: Criteria, unit: MatrixUnit, batch: Dim, queries: Loop, keys: Dim, head: int
) -> Decoding | None:
    """`head` is the longer of a key and a value."""
    total = count(queries)
    # These never come a few at a time: an image's pixels, and a sequence that attends to itself.
    is_whole = keys in extents(queries) or any(len(monomial) > 1 for monomial, _ in terms(total))
    if is_whole or total == 0 or bounds(keys)[1] < _FEWEST_KEYS or head > _MOST_LANES * _LANE_FEATURES:
        return None
    sharing = common_divisor(total)  # the query heads of one key head, unless the number of tokens is fixed too
    rows = -(-sharing // -(-sharing // _MOST_ROWS))
    lanes = power_of_two_at_least(-(-head // _LANE_FEATURES))
    block = DecodingBlock(rows, lanes, features=-(-head // (lanes * unit.chunk)) * unit.chunk)

    readings, units = dims.ceil_div(total, rows), criteria.units_to_fill
    sets = batch * readings
    # A tile reads the keys once, which is better as soon as its blocks fill the card.
    most_readings = dims.select(dims.less(batch, units), _MOST_READINGS, 1)
    if (condition := dims.at_least(most_readings, readings)) == 0:
        return None
    most_splits = min(_MOST_SPLITS, -(-bounds(keys)[1] // block.step))
    resident = 2 if rows <= _MOST_ROWS_OF_A_PAIR[criteria.target.vendor] else 1
    splits = dims.clamp(dims.floor_div(resident * units, dims.maximum(sets, 1)), 1, most_splits)
    return Decoding(block, condition, sets, dims.select(dims.at_least(COUNTER_COUNT, sets), splits, 1))
