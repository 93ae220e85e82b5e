"""The sliding windows of convolution and pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim

_Value = TypeVar("_Value", bound=Dim)

known_auto_pad = only("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    size: Dim  # of the input
    taps: Dim
    stride: int
    dilation: int
    before: Dim  # the padding
    after: Dim
    outputs: Dim

    def position(self, output: Dim, tap: Dim) -> Dim:
        return output * self.stride + tap * self.dilation - self.before


def per_axis(
    ctx: Context, name: str, values: Sequence[_Value] | None, length: int, least: int
) -> Sequence[_Value | int]:
    """An attribute with a value for each axis, which defaults to the least that is valid."""
    if not values:
        return [least] * length
    ctx.require_equal(len(values), length, name + " has {} values instead of {}")
    ctx.require(dims.all_of(dims.at_least(value, least) for value in values), name + " has a value below {}", least)
    return values


def split_padding(padding: Dim, auto_pad: str) -> tuple[Dim, Dim]:
    half = dims.floor_div(padding, 2)
    return (half, padding - half) if auto_pad == "SAME_UPPER" else (padding - half, half)


def slide(
    ctx: Context,
    sizes: Sequence[Dim],
    kernel: Sequence[Dim],
    *,
    auto_pad: str = "NOTSET",
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    ceil_mode: int = 0,
) -> list[Window]:
    rank = len(sizes)
    ctx.require(len(kernel) == rank > 0, "the kernel has {} spatial axes, and the input {}", len(kernel), rank)
    strides, dilations = per_axis(ctx, "strides", strides, rank, 1), per_axis(ctx, "dilations", dilations, rank, 1)
    pads = per_axis(ctx, "pads", None if auto_pad == "VALID" else pads, 2 * rank, 0)
    windows = []
    for axis, (size, taps, stride, dilation) in enumerate(zip(sizes, kernel, strides, dilations, strict=True)):
        ctx.require(dims.at_least(taps, 1), "the kernel is empty")
        reach = (taps - 1) * dilation + 1
        before: Dim = pads[axis]
        after: Dim = pads[rank + axis]
        if auto_pad.startswith("SAME"):
            outputs = dims.ceil_div(size, stride)
            before, after = split_padding(dims.maximum((outputs - 1) * stride + reach - size, 0), auto_pad)
        else:
            outputs = (dims.ceil_div if ceil_mode else dims.floor_div)(size + before + after - reach, stride) + 1
            if ceil_mode:  # no window may start in the padding at the end
                outputs = dims.minimum(outputs, dims.ceil_div(size + before, stride))
            ctx.require(dims.at_least(outputs, 0), "a window of {} does not fit in a size of {}", reach, size)
        windows.append(Window(size, taps, stride, dilation, before, after, outputs))
    return windows


def positions(windows: Sequence[Window], outputs: Sequence[Dim], taps: Sequence[Dim]) -> tuple[Index, Expression]:
    """Where a tap lies in the input, and whether that is inside it."""
    index = tuple(window.position(output, tap) for window, output, tap in zip(windows, outputs, taps, strict=True))
    return index, scalar.all_of(scalar.inside(at, window.size) for at, window in zip(index, windows, strict=True))
