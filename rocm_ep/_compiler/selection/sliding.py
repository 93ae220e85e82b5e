"""Recognises a contraction whose filter slides along its rows, one pixel at a time."""

from dataclasses import dataclass

from rocm_ep._compiler.primitives.expression import Expression, Form
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Contraction
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, bounds, terms

_FEWEST_TAPS = 3


@dataclass(frozen=True)
class Slide:
    """How a filter moves along the last axis of a GEMM's rows."""

    lines: Dim  # the product of the other axes
    width: Dim
    taps: int
    dilation: int
    channels: int  # the depth for each tap
    last_channels: int  # the part of that which is the depth's last variable

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation

    @property
    def positions(self) -> Dim:
        """Of all the padded lines."""
        return self.lines * (self.width + self.reach)


def find_slide(contraction: Contraction) -> Slide | None:
    """If the last of the depth is the channel, and the left operand depends only on a sum of the pixel and the tap."""
    left = contraction.left
    if not contraction.rows or len(contraction.depth) < 2 or left.form is not Form.LOAD:
        return None
    *lines, pixel = contraction.rows
    *outer, tap, channel = contraction.depth
    taps, channels = tap.extent, count((*outer, channel))
    scales = (scale for dim in left.dims for monomial, scale in terms(dim) if monomial == (tap,))
    dilation = next(scales, 1)
    if not isinstance(taps, int) or not isinstance(channels, int) or taps < _FEWEST_TAPS or dilation < 1:
        return None
    slide = Slide(count(lines), pixel.extent, taps, dilation, channels, bounds(channel.extent)[1])
    return None if tap in by_position(contraction, slide)[0].variables else slide


def by_position(contraction: Contraction, slide: Slide) -> tuple[Expression, Variable]:
    """The left operand in terms of the place in the padded line, and that variable."""
    pixel, tap = contraction.rows[-1], contraction.depth[-2]
    position = Variable(slide.width + slide.reach)
    return rewrite(contraction.left, {pixel: position.dim - tap.dim * slide.dilation}), position
