"""ConcatFromSequence."""

from rocm_ep._compiler.operators.containers.stacking import at_hand, sizes_along
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.slicing import concat, joined
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, transposed
from rocm_ep._compiler.primitives.containers import Stacked, TensorSequence
from rocm_ep._compiler.primitives.dtypes import INT64, highest
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import prefix, search
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim


@operator("ConcatFromSequence", since=11, containers=True)
def concat_from_sequence(ctx: Context, sequence: TensorSequence, *, axis: int, new_axis: int = 0) -> Tensor:
    elements = at_hand(sequence)
    ctx.require(dims.at_least(elements.length, 1), "the sequence is empty")
    if isinstance(elements, Stacked):
        axis = ctx.axis(axis, len(elements.sizes) + bool(new_axis))
        return _along_new_axis(ctx, elements, axis) if new_axis else _along_axis(ctx, elements, axis)
    if not new_axis:
        return concat(ctx, *elements.items, axis=axis)
    first = elements.items[0]
    axis = ctx.axis(axis, first.rank + 1)
    for x in elements.items:
        ctx.require_shape(x, first.shape, "an element")
    return joined(ctx, [reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in elements.items], axis)


def _along_new_axis(ctx: Context, stack: Stacked, axis: int) -> Tensor:
    shape = (stack.length, *_result_sizes(ctx, stack, None))
    rows = compute(shape, stack.dtype, lambda index: read(stack.rows, index))
    return transposed(rows, [*range(1, axis + 1), 0, *range(axis + 1, rows.rank)])


def _along_axis(ctx: Context, stack: Stacked, axis: int) -> Tensor:
    shape, lengths = _result_sizes(ctx, stack, axis), stack.sizes[axis]
    if lengths is None:
        rows = compute((stack.length, *shape), stack.dtype, lambda index: read(stack.rows, index))
        moved = transposed(rows, [*range(1, axis + 1), 0, *range(axis + 1, rows.rank)])
        return reshaped(moved, replaced(shape, axis, stack.length * shape[axis]))
    ends = prefix(Reducer.SUM, lengths.shape, 0, lambda index: read(lengths, index))
    owners = search(
        (shape[axis],), stack.length, lambda index, item: scalar.less(scalar.integer(index[0]), read(ends, (item,)))
    )

    def element(index: Index) -> Expression:
        item = scalar.clamped_lookup(read(owners, (index[axis],)), stack.length)
        start = scalar.subtract(read(ends, (item,)), read(lengths, (item,)))
        within = scalar.clamped_lookup(scalar.subtract(scalar.integer(index[axis]), start), stack.padded_shape[axis])
        return read(stack.rows, (item, *replaced(index, axis, within)))

    return compute(shape, stack.dtype, element)


def _result_sizes(ctx: Context, stack: Stacked, joined_axis: int | None) -> list[Dim]:
    """The elements' common size along each ragged axis, or along `joined_axis` their sum. It waits at most once."""
    shape = list(stack.padded_shape)
    ragged = [axis for axis, sizes in enumerate(stack.sizes) if sizes]
    if not ragged:
        return shape
    lengths = None if joined_axis is None else stack.sizes[joined_axis]
    total = lengths and reduce(Reducer.SUM, (), lengths.shape, lambda _, position: read(lengths, position))

    def summary(reducer: Reducer, axis: int) -> Tensor:
        sizes = sizes_along(stack, axis)

        def term(_: Index, position: Index) -> Expression:
            if lengths is None or total is None:
                return read(sizes, position)
            # As in Concat, an empty placeholder may have any other sizes.
            counts = scalar.any_of([scalar.less(0, read(lengths, position)), scalar.equal(read(total, ()), 0)])
            return scalar.where(counts, read(sizes, position), highest(INT64) if reducer is Reducer.MINIMUM else 0)

        return reduce(reducer, (), sizes.shape, term)

    others = [axis for axis in ragged if axis != joined_axis]
    summaries = [summary(reducer, axis) for axis in others for reducer in (Reducer.MINIMUM, Reducer.MAXIMUM)]
    found = iter(ctx.values(joined(ctx, [reshaped(x, (1,)) for x in (*summaries, total) if x], 0)))
    for axis in others:
        smallest, largest = next(found), next(found)
        ctx.require(dims.equal(smallest, largest), "sizes {} and {} differ", smallest, largest)
        shape[axis] = dims.clamp(largest, 0, shape[axis])
    if joined_axis is not None and total:
        shape[joined_axis] = dims.clamp(next(found), 0, stack.length * shape[joined_axis])
    return shape
