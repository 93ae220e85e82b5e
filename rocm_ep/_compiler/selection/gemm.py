"""How to compute a contraction: as a tiled GEMM on the matrix unit, or else as a plain reduction."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import is_foldable, natural_order, retyped, static_shape
from rocm_ep._compiler.primitives.contract import MATRIX_TYPES
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT8, INT32
from rocm_ep._compiler.primitives.expression import Expression, loads
from rocm_ep._compiler.primitives.tensor import Contraction, Loop, Normalizer, Reducer, Reduction, Tensor
from rocm_ep._compiler.selection.codes import find_codes
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.dnn_library import LibraryOffer, offer_to_library
from rocm_ep._compiler.selection.few_filters import with_taps_as_columns
from rocm_ep._compiler.selection.matrix_unit import matrix_unit
from rocm_ep._compiler.selection.sliding import find_slide
from rocm_ep._compiler.selection.splitting import split_reduction
from rocm_ep._compiler.selection.tile_choice import TileChoice
from rocm_ep._compiler.selection.tiles import GemmShape, Gemv
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import count, extents
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, factors, walk_factors

_MOST_PACKING_GROWTH = 4
_MOST_RESULTS_OF_A_TINY_PRODUCT = 16
_FEWEST_TINY_STEPS = 1 << 14

Tilings = Sequence[tuple[TileChoice, Dim]]  # each with the condition that it is the one


@dataclass(frozen=True, eq=False, kw_only=True)
class Gemm(Contraction):
    """A contraction with its tilings, of which a plan launches one. A convolution is an implicit GEMM."""

    shape: GemmShape = field(compare=False)
    tilings: Tilings = field(compare=False)
    offer: LibraryOffer | None = field(compare=False)
    is_paired: bool = False  # the last of `columns` counts the two results that the epilogue takes at once
    # The rest is work of other kernels that the schedule has handed to its GEMV. The tiles still need those kernels.
    normalizer: Normalizer | None = None  # `left` is `rescaled`, of the result of normalising `source` over the depth
    epsilon: float = 0.0
    source: Expression | None = None
    rescaled: Expression | None = None
    twin: Expression | None = None  # another GEMM's right operand. That has the same left one,
    twin_value: Expression | None = None  # and stores this, of its result,
    twin_load: Expression | None = None  # which this one's epilogue reads so.
    is_twin: bool = False  # a later GEMM's GEMV does its work

    @property
    def takes_gemv(self) -> Dim:
        return dims.any_of(chosen for choice, chosen in self.tilings if isinstance(choice.tiling, Gemv))


def select_gemm(
    criteria: Criteria, tensor: Tensor, contraction: Contraction, tilings_for: Callable[[GemmShape], Tilings]
) -> Tensor:
    left, right = contraction.factors
    if tensor.dtype not in MATRIX_TYPES and (tensor.dtype, left.dtype) != (INT32, INT8):
        return replace(tensor, primitive=_as_reduction(contraction))
    if tensor.dtype in MATRIX_TYPES and _leaves_tiles_empty(contraction):
        sums = _as_reduction(contraction)
        wide = replace(tensor, dtype=FLOAT32, primitive=sums)
        return retyped(split_reduction(criteria.target, wide, sums), tensor.dtype)
    unsigned_left = left.detail is functions.LESS_128 and not is_foldable(left)
    has_weights = can_pack(right, contraction.batch + contraction.columns, contraction.depth)
    unit = replace(matrix_unit(criteria.target, criteria.options, tensor.dtype), unsigned_left=unsigned_left)
    codes = find_codes(right, contraction.depth, unit.dtype)
    may_slide = tensor.dtype == FLOAT32 or criteria.target.group_atom is not None
    shape = GemmShape(
        unit,
        batch=count(contraction.batch),
        rows=count(contraction.rows),
        columns=count(contraction.columns),
        depth=count(contraction.depth),
        transposed=not has_weights and not codes and _runs_along_columns(contraction),
        gathers=sum(variable.extent != 1 for variable in contraction.depth) > 1,
        scattered=_is_scattered(contraction),
        has_weights=has_weights,
        slide=find_slide(contraction) if has_weights and not codes and may_slide else None,
    )
    offer = contraction.convolution and offer_to_library(criteria, tensor, contraction.convolution, shape.unit)
    select = functools.partial(select_gemm, criteria, tilings_for=tilings_for)
    if has_weights and not offer and (summed := with_taps_as_columns(tensor, contraction, select)) is not None:
        return summed
    given = {item.name: getattr(contraction, item.name) for item in fields(contraction)}
    return replace(tensor, primitive=Gemm(**given, shape=shape, tilings=tilings_for(shape), offer=offer))


def _as_reduction(contraction: Contraction) -> Reduction:
    return Reduction(contraction.loop, Reducer.SUM, contraction.depth, scalar.multiply(*contraction.factors))


def _leaves_tiles_empty(contraction: Contraction) -> bool:
    """Many tiny products, or a long one, of two computed operands."""
    results, work = count(contraction.rows + contraction.columns), count(contraction.batch + contraction.depth)
    is_tiny = bounds(results)[1] <= _MOST_RESULTS_OF_A_TINY_PRODUCT
    return is_tiny and bounds(work)[1] >= _FEWEST_TINY_STEPS and not any(map(is_foldable, contraction.factors))


def can_pack(value: Expression, outer: Loop, depth: Loop) -> bool:
    """Whether an operand is a weight, which the compiler lays out along K."""
    loop = _used(value, outer, depth)
    if not is_foldable(value) or static_shape(extents(loop)) is None:
        return False
    stored = sum(bounds(load.detail.size)[1] for load in loads([value]))
    return 0 < bounds(count(loop))[1] <= _MOST_PACKING_GROWTH * stored


def _used(value: Expression, outer: Loop, depth: Loop) -> Loop:
    return (*(variable for variable in outer if variable in value.variables), *depth)


def _runs_along_columns(contraction: Contraction) -> bool:
    """Whether the right operand's memory runs across K rather than along it."""
    right, outer = contraction.right, contraction.batch + contraction.columns
    loop = _used(right, outer, contraction.depth)
    varying = [loop[axis] for axis in natural_order(loop, [right]) if loop[axis].extent != 1]
    return bool(varying) and varying[-1] in contraction.columns


def _is_scattered(contraction: Contraction) -> bool:
    """A division that involves both the row and the depth can neither leave the main loop nor serve two rows."""
    parts = walk_factors(factor for load in loads([contraction.left]) for dim in load.dims for factor in factors(dim))
    return any(
        isinstance(part, Operation)
        and part.kind is Kind.FLOOR_DIV
        and not any(part.variables.isdisjoint(loop) for loop in (contraction.rows, contraction.depth))
        for part in parts
    )
