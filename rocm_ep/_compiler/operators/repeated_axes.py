"""Lists of axes in which ONNX Runtime lets an axis occur twice: those of Squeeze and of the reductions."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, total


def named_flags(ctx: Context, axes: Sequence[Dim], rank: int) -> tuple[Dim, ...]:
    """For each axis, whether `axes` name it at least once."""
    each = [ctx.axis_flags([axis], rank) for axis in axes]
    return tuple(dims.any_of(flags[axis] for flags in each) for axis in range(rank))


def without_named(ctx: Context, shape: Sequence[Dim], axes: Sequence[Dim]) -> list[Dim]:
    flags = named_flags(ctx, axes, len(shape))
    count = total(flags)
    if not isinstance(count, int):  # a repeat would make the rank depend on data
        fewest = len({axis % len(shape) if isinstance(axis, int) else axis for axis in axes})
        ctx.require(dims.equal(count, fewest), "an axis is named twice, which only constant axes may be")
        count = fewest
    return dims.without_flagged(shape, flags, count)
