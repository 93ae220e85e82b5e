"""Winograd's F(4, 3) along a convolution's last axis, which halves its multiplications. kernels/winograd.cuh runs it.

One axis saves nearly as much as F(2x2, 3x3) does, with 6 products to hold in place of 16. It also serves any number
of axes, any dilation, and longer filters, which are cut into pieces of three taps.
"""

import functools
from dataclasses import dataclass

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import FLOAT32
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import masked
from rocm_ep._compiler.primitives.tensor import Contraction, Loop
from rocm_ep._compiler.selection.sliding import Slide, by_position
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import count, extents, flatten, index_of
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable

OUTPUTS, TAPS, POINTS = 4, 3, 6
# With these points the error is under twice a direct sum's. With the usual 1 and 2 it is four times.
_NEAR, _FAR = 0.625, 1.5
# For each point, what it takes of each tap.
_FILTER_TRANSFORM = (
    (1 / (_NEAR * _FAR) ** 2, 0.0, 0.0),
    *(
        tuple(point**tap / (2 * point**2 * (point**2 - other**2)) for tap in range(TAPS))
        for point, other in ((_NEAR, _FAR), (-_NEAR, _FAR), (_FAR, _NEAR), (-_FAR, _NEAR))
    ),
    (0.0, 0.0, 1.0),
)


@dataclass(frozen=True)
class Transformed:
    rows: Loop  # a point for each run
    output: Variable
    pixel: Dim  # the contraction's row for a run's `output`; past the last where there is none
    depth: Loop
    point: Variable
    inputs: Expression  # the one at `point` under a run
    weights: Expression  # transformed, for `point`


def runs_in_a_line(slide: Slide) -> Dim:
    """A run's outputs lie `dilation` apart, so that many runs interleave."""
    return dims.ceil_div(slide.width, OUTPUTS * slide.dilation) * slide.dilation


def pieces(slide: Slide) -> int:
    return -(-slide.taps // TAPS)


def transformed(contraction: Contraction, slide: Slide) -> Transformed:
    *lines, _ = contraction.rows
    *outer, tap, channel = contraction.depth
    run, piece, output, point = map(Variable, (runs_in_a_line(slide), pieces(slide), OUTPUTS, POINTS))
    step = slide.dilation
    start = dims.floor_div(run.dim, step) * (OUTPUTS * step) + dims.mod(run.dim, step)

    column = start + output.dim * step
    row = flatten((*index_of(lines), column), extents(contraction.rows))
    pixel = dims.select(dims.less(column, slide.width), row, count(contraction.rows))

    left, position = by_position(contraction, slide)
    place = start + (piece.dim * TAPS + point.dim) * step
    inputs = masked(left, {position: place}, scalar.condition(dims.less(place, position.extent)))

    def share(offset: int) -> Expression:
        at = piece.dim * TAPS + offset
        weight = masked(contraction.right, {tap: at}, scalar.condition(dims.less(at, slide.taps)))
        factor = scalar.constant(0, FLOAT32)
        for candidate, factors in enumerate(_FILTER_TRANSFORM):
            factor = scalar.where(scalar.condition(dims.equal(point.dim, candidate)), factors[offset], factor)
        return scalar.multiply(weight, factor)

    weights = functools.reduce(scalar.add, map(share, range(TAPS)))
    return Transformed((*lines, run), output, pixel, (*outer, piece, channel), point, inputs, weights)
