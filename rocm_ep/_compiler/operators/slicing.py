"""Cutting tensors apart, and joining them."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import INTERNAL, operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, stored, tracked_join
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim, total

_MOST_PIECES_IN_ONE_KERNEL = 16
# As an end, ONNX Runtime takes either to mean that there is none, whichever way the slice goes.
NO_END = ((1 << 31) - 1, (1 << 63) - 1)


def narrowed(x: Tensor, axis: int, start: Dim, length: Dim) -> Tensor:
    return compute(
        replaced(x.shape, axis, length), x.dtype, lambda index: read(x, replaced(index, axis, index[axis] + start))
    )


@operator("Slice")
def slice_by_attributes(
    ctx: Context, x: Tensor, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None
) -> Tensor:
    return _sliced(ctx, x, starts, ends, axes, None)


@operator("DynamicSlice")
@operator("Slice", since=10)
def slice_by_inputs(
    ctx: Context, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    optional = [None if tensor is None else ctx.values(tensor) for tensor in (axes, steps)]
    return _sliced(ctx, x, ctx.values(starts), ctx.values(ends), *optional)


def _sliced(
    ctx: Context,
    x: Tensor,
    starts: Sequence[Dim],
    ends: Sequence[Dim],
    axes: Sequence[Dim] | None,
    steps: Sequence[Dim] | None,
) -> Tensor:
    axes = range(len(starts)) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    ctx.require(len(starts) == len(ends) == len(axes) == len(steps), "starts, ends, axes and steps differ in length")
    ctx.axis_flags(axes, x.rank)
    cuts: list[tuple[Dim, ...]] = [(0, 1, size) for size in x.shape]
    for start, end, named, step in zip(starts, ends, axes, steps, strict=True):
        ctx.require(1 - dims.equal(step, 0), "a step is zero")
        for axis, chosen in enumerate(ctx.axis_flags([named], x.rank)):
            if chosen != 0:
                cut = _cut(ctx, x.shape[axis], start, end, dims.clamp(step, -LARGEST_SIZE, LARGEST_SIZE))
                cuts[axis] = tuple(dims.select(chosen, new, old) for new, old in zip(cut, cuts[axis], strict=True))
    return compute(
        [length for _, _, length in cuts],
        x.dtype,
        lambda index: read(
            x, [first + step * position for (first, step, _), position in zip(cuts, index, strict=True)]
        ),
    )


def _cut(ctx: Context, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim, Dim]:
    """The first position, the step and the length along one axis."""
    backwards = dims.less(step, 0)
    first = _position(ctx, start, size, 0, size - backwards)
    last = size if end in NO_END else _position(ctx, end, size, -backwards, size - backwards)
    if backwards != 0:
        last = dims.select(dims.all_of([backwards, _is_no_end(end)]), -1, last)
    length = dims.maximum(-dims.floor_div(first - last, step) if step != 1 else last - first, 0)
    if not isinstance(step, int) or step < 0:
        length = dims.minimum(length, size)
    # A step that is never taken must not widen a kernel's index arithmetic.
    return first, 1 if length in (0, 1) else step, length


def _is_no_end(end: Dim) -> Dim:
    # Nothing is subtracted from a very negative end, which would overflow.
    return dims.any_of(dims.equal(dims.maximum(end, 0), largest) for largest in NO_END)


def _position(ctx: Context, bound: Dim, size: Dim, low: Dim, high: Dim) -> Dim:
    if isinstance(bound, int) and bound >= LARGEST_SIZE:
        return high
    if bound == -1 and ctx.checks.assume(dims.at_least(size, 1)):  # so that the last element alone has length 1
        return size - 1
    bound = dims.clamp(bound, -2 * LARGEST_SIZE, 2 * LARGEST_SIZE)
    position = dims.maximum(dims.select(dims.less(bound, 0), bound + size, bound), low)
    # Cutting a table of positions to a sequence's length is common, and should give exactly that length.
    if isinstance(size, int) and ctx.checks.assume(dims.at_least(high, position)):
        return position
    return dims.minimum(position, high)


@operator("Roll", domain=INTERNAL)
def roll(ctx: Context, x: Tensor, *, axis: int, start: int) -> Tensor:
    """The elements from `start` on, and then those before it."""
    axis = ctx.axis(axis, x.rank)
    size = x.shape[axis]
    first = _position(ctx, start, size, 0, size)
    return compute(x.shape, x.dtype, lambda index: read(x, replaced(index, axis, dims.mod(index[axis] + first, size))))


@operator("Split", since=2)
def split_by_attribute(ctx: Context, x: Tensor, *, axis: int = 0, split: Sequence[int] | None = None) -> list[Tensor]:
    return _split(ctx, x, axis, split, uneven=False)


@operator("Split", since=13)
def split_by_input(
    ctx: Context, x: Tensor, split: Tensor | None = None, *, axis: int = 0, num_outputs: int | None = None
) -> list[Tensor]:
    ctx.require(num_outputs in (None, len(ctx.node.outputs)), "num_outputs is not the number of outputs")
    return _split(ctx, x, axis, None if split is None else ctx.values(split), uneven=num_outputs is not None)


def _split(ctx: Context, x: Tensor, axis: int, lengths: Sequence[Dim] | None, *, uneven: bool) -> list[Tensor]:
    axis = ctx.axis(axis, x.rank)
    size, pieces = x.shape[axis], len(ctx.node.outputs)
    if not lengths:
        each = dims.ceil_div(size, pieces) if uneven else dims.floor_div(size, pieces)
        lengths = [each] * (pieces - 1) + [size - each * (pieces - 1) if uneven else each]
    ctx.require_equal(len(lengths), pieces, "it has {} lengths for {} outputs")
    lengths = [ctx.extent(length, "length {} is negative") for length in lengths]
    ctx.require_equal(total(lengths), size, "the lengths add up to {} instead of {}")
    return [narrowed(x, axis, start, length) for start, length in zip(_starts(lengths), lengths, strict=True)]


def _starts(lengths: Sequence[Dim]) -> list[Dim]:
    """Of pieces that lie end to end."""
    starts: list[Dim] = [0]
    for length in lengths[:-1]:
        starts.append(dims.shortened(starts[-1] + length))
    return starts


@operator("Concat", since=4)
def concat(ctx: Context, *pieces: Tensor, axis: int) -> Tensor:
    """Exporters join an empty placeholder to real tensors, so a piece with no length may have any other sizes."""
    rank = min(piece.rank for piece in pieces)
    axis = ctx.axis(axis, rank)
    for piece in pieces:
        if piece.rank != rank:
            ctx.require(dims.equal(piece.shape[axis], 0), "ranks {} and {} differ", piece.rank, rank)
    pieces = tuple(piece for piece in pieces if piece.rank == rank)
    pieces = tuple(piece for piece in pieces if piece.shape[axis] != 0) or pieces[:1]
    shape = [0 if other == axis else _common_size(ctx, pieces, axis, other) for other in range(rank)]
    return joined(ctx, pieces, axis, shape)


def _common_size(ctx: Context, pieces: Sequence[Tensor], axis: int, other: int) -> Dim:
    """The size of axis `other` in the pieces that have a length along `axis`, or else in the first."""
    problem = "sizes {} and {} differ"
    size, is_settled = pieces[0].shape[other], dims.less(0, pieces[0].shape[axis])
    for piece in pieces[1:]:
        own, counts = piece.shape[other], dims.less(0, piece.shape[axis])
        must_agree = dims.all_of([is_settled, counts])
        # No valid input departs from a size that the model declares, and kernels gain by knowing it.
        if must_agree == 1 or ctx.checks.same(own, size) or ctx.run_time.are_declared_equal(own, size):
            size = ctx.require_equal(own, size, problem)
        else:
            ctx.require(dims.select(must_agree, dims.equal(own, size), 1), problem, own, size)
            if not ctx.checks.assume_equal(own, size) and is_settled != 1:
                size = dims.select(counts, own, size)
        is_settled = dims.any_of([is_settled, counts])
    return size


def joined(ctx: Context, pieces: Sequence[Tensor], axis: int, shape: Sequence[Dim] | None = None) -> Tensor:
    """The other axes have the sizes in `shape`, which is the first piece's by default."""
    if len(pieces) > _MOST_PIECES_IN_ONE_KERNEL:
        starts = range(0, len(pieces), _MOST_PIECES_IN_ONE_KERNEL)
        parts = (joined(ctx, pieces[start : start + _MOST_PIECES_IN_ONE_KERNEL], axis, shape) for start in starts)
        return joined(ctx, [stored(part, part.order) for part in parts], axis, shape)
    if (tracked := tracked_join(pieces)) is not None:
        return tracked
    lengths = [piece.shape[axis] for piece in pieces]

    def element(index: Index) -> Expression:
        value = None
        for piece, start, length in zip(pieces, _starts(lengths), lengths, strict=True):
            position = index[axis] - start
            here = scalar.inside(position, length)
            loaded = read(piece, replaced(index, axis, position), here)
            value = loaded if value is None else scalar.where(here, loaded, value)
        assert value is not None
        return value

    sizes = [*map(ctx.checks.simplest, shape or pieces[0].shape)]
    return compute(replaced(sizes, axis, total(lengths)), pieces[0].dtype, element)
