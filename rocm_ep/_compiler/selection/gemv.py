"""How a GEMV is spread over a block's threads."""

from dataclasses import dataclass

from rocm_ep._base.targets import Target
from rocm_ep._compiler.selection.matrix_unit import CHUNK_BYTES, SUM_BYTES
from rocm_ep._compiler.selection.tiles import GemmShape, Gemv
from rocm_ep._compiler.symbolic.choosing import power_of_two_at_least
from rocm_ep._compiler.symbolic.polynomial import bounds

THREADS = 256
LONGEST_SEGMENT = 8192  # elements of the row that LDS holds at once
_FEWEST_LANES = 8  # which read a whole line of the cache
_MOST_COLUMNS = 4
_MOST_PIECES_IN_FLIGHT = 8
_BLOCKS_FOR_A_UNIT = 2
_MOST_IDLE_LANES = 1 / 4
_MOST_IDLE_STEPS = 1 / 8


@dataclass(frozen=True, kw_only=True)
class GemvLayout:
    """The parameters of kernels/gemv.cuh."""

    lanes: int
    columns: int
    ahead: int
    segment: int
    segmented: bool

    @property
    def block_columns(self) -> int:
        return THREADS // self.lanes * self.columns

    def lds_bytes(self, shape: GemmShape, sides: int) -> int:
        parts = -(-self.lanes // shape.unit.wave_size) * self.block_columns * sides
        return self.segment * shape.unit.dtype.itemsize + 8 * CHUNK_BYTES + parts * SUM_BYTES


def lay_out(target: Target, shape: GemmShape, gemv: Gemv, piece: int, sides: int) -> GemvLayout:
    """`piece` is the weights of one load. Every block prepares the row anew, so they are as few as fill the card."""
    depth = max(bounds(shape.depth)[1], 1)
    pieces = -(-min(depth, LONGEST_SEGMENT) // piece)
    wanted = bounds(shape.columns)[1] * max(bounds(shape.batch)[0], 1) // (_BLOCKS_FOR_A_UNIT * target.compute_units)
    block_columns = power_of_two_at_least(wanted + 1) // 2 or 1
    lanes, columns = THREADS, _MOST_COLUMNS // sides
    while lanes > _FEWEST_LANES and (
        THREADS // lanes * columns < block_columns
        or lanes * gemv.chunks > pieces
        or -pieces % lanes > _MOST_IDLE_LANES * pieces
    ):
        lanes //= 2
    while columns > 1 and THREADS // lanes * columns > block_columns:
        columns //= 2
    steps, most = -(-pieces // lanes), _MOST_PIECES_IN_FLIGHT // (columns * sides)
    ahead = max(ahead for ahead in range(1, most + 1) if -steps % ahead <= _MOST_IDLE_STEPS * steps)
    segment = (steps + -steps % ahead) * lanes * piece
    return GemvLayout(lanes=lanes, columns=columns, ahead=ahead, segment=segment, segmented=depth > segment)
