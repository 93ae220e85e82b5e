"""SplitToSequence."""

from rocm_ep._compiler.operators.containers.stacking import uniform
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.slicing import joined, narrowed
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, transposed
from rocm_ep._compiler.primitives.containers import Listed, Stacked
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import prefix
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim

_MOST_LISTED_PIECES = 64


@operator("SplitToSequence", since=11, containers=True)
def split_to_sequence(
    ctx: Context, x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> Listed | Stacked:
    axis = ctx.axis(axis, x.rank)
    if split is not None and split.rank > 0 and split.size != 0:
        split, count = reshaped(split, (split.size,)), ctx.checks.simplest(split.size)
        is_short = isinstance(count, int) and count <= _MOST_LISTED_PIECES
        return _listed_pieces(ctx, x, axis, split) if is_short else _stacked_pieces(ctx, x, axis, split)
    each = 1 if split is None or split.rank > 0 else ctx.value(split, "split")
    ctx.require(dims.at_least(each, 1), "split is {}", each)
    if keepdims:
        return _equal_pieces(x, axis, dims.maximum(each, 1))
    # ONNX Runtime heeds keepdims when split is a scalar too, and PyTorch's unbind relies on that.
    is_sliced = dims.any_of([dims.equal(each, 1), dims.less(x.shape[axis], 2)])
    ctx.require(is_sliced, "keepdims is 0, so split must be 1 instead of {}", each)
    return uniform(transposed(x, [axis, *range(axis), *range(axis + 1, x.rank)]))


def _equal_pieces(x: Tensor, axis: int, each: Dim) -> Stacked:
    """The last may be shorter."""
    size = x.shape[axis]
    if dims.mod(size, each) != 0:  # a length far beyond the size must not become padding
        each = dims.minimum(each, dims.maximum(size, 1))
    count, is_even = dims.ceil_div(size, each), dims.mod(size, each) == 0

    def element(index: Index) -> Expression:
        position = index[0] * each + index[1 + axis]
        return read(x, replaced(index[1:], axis, position), scalar.TRUE if is_even else scalar.inside(position, size))

    rows = compute((count, *replaced(x.shape, axis, each)), x.dtype, element)
    if is_even:
        return uniform(rows)
    sizes = compute((count,), INT64, lambda index: scalar.integer(dims.minimum(size - index[0] * each, each)))
    return Stacked(rows, tuple(sizes if other == axis else None for other in range(x.rank)))


def _listed_pieces(ctx: Context, x: Tensor, axis: int, split: Tensor) -> Listed:
    start: Dim = 0
    pieces = []
    for given in ctx.values(split):
        length = ctx.extent(given, "length {} is negative")
        pieces.append(narrowed(x, axis, start, length))
        start += length
    ctx.require_equal(start, x.shape[axis], "the lengths add up to {} instead of {}")
    return Listed(x.dtype, tuple(pieces))


def _stacked_pieces(ctx: Context, x: Tensor, axis: int, split: Tensor) -> Stacked:
    size = x.shape[axis]
    sizes = compute(split.shape, INT64, lambda index: scalar.cast(read(split, index), INT64))
    summaries = [
        reshaped(reduce(reducer, (), sizes.shape, lambda _, position: read(sizes, position)), (1,))
        for reducer in (Reducer.MINIMUM, Reducer.MAXIMUM, Reducer.SUM)
    ]
    shortest, longest, total = ctx.values(joined(ctx, summaries, 0))
    ctx.require(dims.at_least(shortest, 0), "length {} is negative", shortest)
    ctx.require(dims.equal(total, size), "the lengths add up to {} instead of {}", total, size)
    ctx.require(dims.at_least(size, longest), "length {} is more than {}", longest, size)  # the sum may have wrapped
    ends = prefix(Reducer.SUM, sizes.shape, 0, lambda index: read(sizes, index))

    def element(index: Index) -> Expression:
        start = scalar.subtract(read(ends, index[:1]), read(sizes, index[:1]))
        position = scalar.clamped_lookup(scalar.add(start, scalar.integer(index[1 + axis])), size)
        return read(x, replaced(index[1:], axis, position))

    rows = compute((sizes.size, *replaced(x.shape, axis, dims.clamp(longest, 0, size))), x.dtype, element)
    return Stacked(rows, tuple(sizes if other == axis else None for other in range(x.rank)))
