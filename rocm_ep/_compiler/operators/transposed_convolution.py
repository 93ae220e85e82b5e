"""ConvTranspose, as one matrix product for each phase of the stride, so that no zeros are multiplied."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.convolution import add_bias, channels_last, require_filters
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.windows import Window, known_auto_pad, per_axis, split_padding
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.contract import contract
from rocm_ep._compiler.primitives.dtypes import FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable


@operator("ConvTranspose", types=FLOATS, declines=known_auto_pad)
def conv_transpose(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    pads: Sequence[Dim] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    require_filters(ctx, x, w, kernel_shape, group)
    ctx.require_equal(x.shape[1], w.shape[0], "the input has {} channels, where the weights take {}")
    rank = x.rank - 2
    strides, dilations = per_axis(ctx, "strides", strides, rank, 1), per_axis(ctx, "dilations", dilations, rank, 1)
    extra, pads = per_axis(ctx, "output_padding", output_padding, rank, 0), per_axis(ctx, "pads", pads, 2 * rank, 0)
    wanted = per_axis(ctx, "output_shape", output_shape[-rank:], rank, 0) if output_shape else None
    windows = []
    for axis, (size, taps, stride, dilation) in enumerate(
        zip(x.shape[2:], w.shape[2:], strides, dilations, strict=True)
    ):
        full = (size - 1) * stride + extra[axis] + (taps - 1) * dilation + 1
        before = dims.maximum(pads[axis], 0)
        outputs = full - before - pads[rank + axis]
        if wanted or auto_pad.startswith("SAME"):
            outputs = wanted[axis] if wanted else size * stride
            before = split_padding(dims.maximum(full - outputs, 0), auto_pad)[0]
        outputs = ctx.extent(outputs, "the output would have size {}")
        windows.append(Window(size, taps, stride, dilation, before, full - before - outputs, outputs))
    return add_bias(ctx, _by_phases(channels_last(ctx, x), w, windows, group), bias)


def _by_phases(x: Tensor, w: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    """Padded output `cell * stride + phase` takes input `cell - back` times the tap at `back * stride + phase`."""
    image, group, column = Variable(x.shape[0]), Variable(groups), Variable(w.shape[1])
    channel = Variable(dims.floor_div(w.shape[0], groups))
    grid: list[Variable] = []
    in_kernel: list[Expression] = []
    backs, places, taps, in_input = [], [], [], []
    for window in windows:
        cell, phase = Variable(dims.ceil_div(window.before + window.outputs, window.stride)), Variable(window.stride)
        back = Variable(dims.ceil_div((window.taps - 1) * window.dilation + 1, window.stride))
        offset = back.dim * window.stride + phase.dim
        grid += cell, phase
        backs.append(back)
        places.append(cell.dim - back.dim)
        taps.append(dims.floor_div(offset, window.dilation))
        in_input.append(scalar.inside(places[-1], window.size))
        in_kernel += (
            scalar.inside(taps[-1], window.taps),
            scalar.condition(dims.equal(dims.mod(offset, window.dilation), 0)),
        )
    source = group.dim * channel.extent + channel.dim
    value = read(x, (image.dim, source, *places), scalar.all_of(in_input))
    weight = read(w, (source, column.dim, *taps), scalar.all_of(in_kernel))
    y = contract((image, *grid, group, column), (*backs, channel), value, weight, x.dtype)

    def element(index: Index) -> Expression:
        splits: list[tuple[Dim, Dim]] = [(at + w.before, w.stride) for at, w in zip(index[2:], windows, strict=True)]
        splits.append((index[1], column.extent))
        parts = (divide(at, unit) for at, unit in splits for divide in (dims.floor_div, dims.mod))
        return read(y, (index[0], *parts))

    return compute((x.shape[0], groups * column.extent, *(window.outputs for window in windows)), x.dtype, element)
