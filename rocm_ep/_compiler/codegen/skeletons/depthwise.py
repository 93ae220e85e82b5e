"""Depthwise convolution."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.packing import packed
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import is_foldable
from rocm_ep._compiler.primitives.dtypes import FLOAT32
from rocm_ep._compiler.primitives.rewrite import masked, rewrite
from rocm_ep._compiler.primitives.tensor import DepthwiseConvolution
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import first_that_applies
from rocm_ep._compiler.symbolic.polynomial import Variable, bounds

_THREADS = 128
_MOST_CHANNELS = 4
_MOST_PIXELS = 8
_MOST_SPAN = 16  # vectors in registers
_LONGEST_PIECE = 9
_FEWEST_TAPS_OF_A_LARGE_WINDOW = 25  # whose loads are the limit, so that long runs gain even on a part-filled card
_THREADS_THAT_FILL_A_UNIT = 512


@generates(DepthwiseConvolution)
def depthwise(environment: Environment, group: Group, primitive: DepthwiseConvolution) -> list[Launch]:
    lines, pixels, tap_rows = Flat(primitive.lines), Flat([primitive.pixel]), Flat(primitive.tap_rows)
    channels = Flat([primitive.channel], widest(primitive.channel.extent, _MOST_CHANNELS))
    taps, stride, dilation = bounds(primitive.tap.extent)[1], primitive.stride, primitive.dilation
    rows = bounds(tap_rows.elements)[1]
    piece = -(-taps // -(-taps // _LONGEST_PIECE))
    is_large = rows * taps >= _FEWEST_TAPS_OF_A_LARGE_WINDOW
    longest = _MOST_PIXELS if is_large else _MOST_PIXELS // 2
    while (longest - 1) * stride + piece > _MOST_SPAN:
        longest //= 2

    problem = ProblemWriter(environment, "depthwise.cuh")
    for name, flat in (("lines", lines), ("pixels", pixels), ("vectors", channels)):
        problem.size(name, flat.steps)
    for name, number in (("WIDTH", channels.width), ("STRIDE", stride), ("DILATION", dilation), ("TAPS", taps)):
        problem.constant(name, number)
    problem.constant("TAP_ROWS", rows)

    # A line's last run of pixels can overhang it.
    positions = Flat([Variable(primitive.position.extent + (longest * dilation - 1) * stride)])
    position = positions.loop[0].dim
    inside = scalar.condition(dims.less(position, primitive.position.extent))
    value = masked(primitive.value, {primitive.position: position}, inside)
    line = {lines.variable: "line", channels.variable: "vector"}
    names = {tap_rows.variable: "tap_row", positions.variable: "position"}
    problem.fetch("input", line, names, channels.values(value, lines, tap_rows, positions), FLOAT32)

    weight, tap = primitive.weight, Flat([primitive.tap])
    if is_foldable(weight):
        weight, (channel,) = packed(
            weight, (*primitive.tap_rows, primitive.tap), (primitive.channel,), group.root.dtype
        )
        weight = rewrite(weight, {channel: primitive.channel.dim})
    names = {tap_rows.variable: "tap_row", tap.variable: "tap"}
    problem.fetch("weight", {channels.variable: "vector"}, names, channels.values(weight, tap_rows, tap), FLOAT32)

    names = {lines.variable: "line", pixels.variable: "pixel", channels.variable: "vector"}
    problem.store(names, group.stores, channels.lanes(lines, pixels), FLOAT32)

    items = {
        run: lines.steps * dims.ceil_div(pixels.steps, run * dilation) * dilation * channels.steps
        for run in (longest, 1)
    }
    threads = _THREADS if is_large else _THREADS_THAT_FILL_A_UNIT
    enough = environment.criteria.units_to_fill * threads
    return [
        problem.launch(
            f"Depthwise<Problem, {_THREADS}, {run}, {piece}>",
            SimpleLoop.DEPTHWISE_RUNS if run > 1 else SimpleLoop.DEPTHWISE_PIXELS,
            threads=_THREADS,
            blocks=dims.select(chosen, striding_blocks(items[run], _THREADS), 0),
        )
        for run, chosen in first_that_applies([(run, dims.at_least(items[run], enough)) for run in items])
    ]
