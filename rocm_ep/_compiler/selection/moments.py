"""Standardises rows that are few and long, or strided, as an image's channels and groups of channels are.

One block for each row would leave the card idle, or waste most of each line of memory. So the rows are cut into parts.
"""

import math
from dataclasses import dataclass

from rocm_ep._base.targets import Target
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, row_major
from rocm_ep._compiler.primitives.dtypes import HALVES, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import gain_for
from rocm_ep._compiler.primitives.rewrite import masked, read, rewrite
from rocm_ep._compiler.primitives.tensor import Loop, Normalization, Reducer, Reduction, Skeleton, Tensor
from rocm_ep._compiler.selection.tile_choice import TileChoice
from rocm_ep._compiler.selection.tiles import Tile
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, bind_flat, count, extents, flatten, index_of
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, bounds

_LONGEST_ROW_FOR_ONE_BLOCK = 1 << 15
_LONGEST_STRIDED_ROW_FOR_ONE_BLOCK = 1 << 10
_ROWS_THAT_FILL_A_UNIT = 16
_SHORTEST_WHOLE_RUN = 128  # of a row's elements, which is as good as a row that lies in one piece
PART_UNIT = 128
_MOST_PARTS = 256
_MOST_PARTIAL_SUMS = 2048  # for one row, which one block adds up
# A half-precision GEMM can take the sums itself, if the parts stay as short as its tiles.
_MOST_TALLIED_SUMS = 1 << 14
_FEWEST_TALLIED_CHANNELS = 64
TALLY_WIDTH = 4  # as in kernels/tally.cuh
_SMALLEST_WAVE = 32


@dataclass(frozen=True, eq=False)
class PartSums(Reduction):
    """For a part of a row of `length`, the sums of the first and second powers of `element` less the part's first.

    The loop is the part, the rows that lie outside the parts, the channel, and the power.
    """

    element: Expression
    length: Dim


@dataclass(frozen=True, eq=False)
class Moments(Skeleton):
    """Pools the statistics of `parts`. The loop's last variable is 0 for the mean, and 1 for the variance."""

    parts: Loop
    size: Expression
    pivot: Expression
    distances: Expression  # from the pivot, added up
    squares: Expression


def can_tally(choice: TileChoice) -> bool:
    """Whether a GEMM's tile is one part, and a wave can share each few of its columns."""
    tile = choice.tiling
    if not isinstance(tile, Tile) or tile.winograd or tile.slides:
        return False
    if tile.rows != PART_UNIT or tile.layers > 1 or choice.splits != 1:
        return False
    lanes, rest = divmod(tile.threads * TALLY_WIDTH, tile.columns)
    return rest == 0 and lanes.bit_count() == 1 and lanes <= _SMALLEST_WAVE


def split_standardization(target: Target, tensor: Tensor, whole: Normalization) -> Tensor:
    """Memory holds some columns outside some rows, and then those rows and the other columns side by side."""
    varying = tuple(whole.loop[axis] for axis in tensor.order if tensor.shape[axis] != 1)
    end = max((place + 1 for place, variable in enumerate(varying) if variable in whole.rows), default=0)
    start = max((place + 1 for place, variable in enumerate(varying[:end]) if variable in whole.columns), default=0)
    is_strided = start > 0 and bounds(count(varying[end:]))[1] < _SHORTEST_WHOLE_RUN
    fewest_rows = math.prod(max(bounds(row.extent)[0], 1) for row in whole.rows)
    longest = _LONGEST_STRIDED_ROW_FOR_ONE_BLOCK if is_strided else _LONGEST_ROW_FOR_ONE_BLOCK
    is_full = not is_strided and fewest_rows >= _ROWS_THAT_FILL_A_UNIT * target.compute_units
    if is_full or bounds(count(whole.columns))[1] <= longest:
        return tensor

    moments = _moments_in_one_pass(whole, tensor.dtype, varying[start:] if is_strided else ())

    def mean_or_gain(index: Index) -> Expression:
        moment = read(moments, index)
        return scalar.where(scalar.condition(index[-1]), gain_for(moment, whole.epsilon), moment)

    statistics = compute(moments.shape, moments.dtype, mean_or_gain)
    mean, gain = (read(statistics, (*index_of(whole.rows), which)) for which in (0, 1))
    result = scalar.multiply(scalar.subtract(whole.value, mean), gain)
    return compute(tensor.shape, tensor.dtype, lambda i: rewrite(result, dict(zip(whole.loop, i, strict=True))))


def _moments_in_one_pass(whole: Normalization, dtype: DType, across: Loop) -> Tensor:
    """The columns that are not `across` are cut into parts, each with its sums for every point of that loop.

    A part's sums are of the distances from one of its own elements. So a large mean cancels nothing, as it would in
    the mean square less the squared mean.
    """
    kept, cut = (tuple(v for v in loop if v not in across) for loop in (whole.rows, whole.columns))
    inner, terms = tuple(v for v in across if v in whole.columns), count(cut)
    side_by_side = max(bounds(count(inner))[1], 1)
    most_parts = min(_MOST_PARTS, _MOST_PARTIAL_SUMS // side_by_side)
    if dtype in HALVES and bounds(count(across))[0] >= _FEWEST_TALLIED_CHANNELS:
        most_parts = _MOST_TALLIED_SUMS // side_by_side
    length = PART_UNIT * dims.maximum(dims.ceil_div(terms, PART_UNIT * most_parts), 1)
    part = Variable(dims.minimum(dims.ceil_div(terms, length), most_parts))
    first = part.dim * length

    def at(position: Dim, mask: Expression = scalar.TRUE) -> Expression:
        return masked(whole.value, bind_flat(cut, position), mask)

    channel, power, offset = map(Variable, (count(across), 2, length))
    exists = scalar.condition(dims.less(first + offset.dim, terms))
    element, pivot = (
        rewrite(value, bind_flat(across, channel.dim)) for value in (at(first + offset.dim, exists), at(first))
    )
    distance = scalar.where(exists, scalar.subtract(element, pivot), 0)
    term = scalar.multiply(distance, scalar.where(scalar.condition(power.dim), distance, 1))
    loop = (part, *kept, channel, power)
    adding = PartSums(loop, Reducer.SUM, (offset,), term, element, terms)
    sums = Tensor(extents(loop), term.dtype, adding, row_major(len(loop)))

    place = (part.dim, *index_of(kept), flatten(index_of(across), extents(across)))
    distances, squares = (read(sums, (*place, exponent)) for exponent in (0, 1))
    size = scalar.number(dims.minimum(terms - first, length), sums.dtype)
    pooling = Moments((*whole.rows, Variable(2)), (part, *inner), size, at(first), distances, squares)
    return Tensor(extents(pooling.loop), sums.dtype, pooling, row_major(len(pooling.loop)))
