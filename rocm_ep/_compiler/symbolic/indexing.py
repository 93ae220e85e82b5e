"""Moving between an index with several axes and a flat one."""

from collections.abc import Sequence

from rocm_ep._compiler.symbolic.operations import Kind, Operation, exact_quotient, floor_div, mod
from rocm_ep._compiler.symbolic.polynomial import (
    Dim,
    Factor,
    Polynomial,
    Substitution,
    Variable,
    constant_term,
    product,
    remembered,
)

Shape = tuple[Dim, ...]
Index = tuple[Dim, ...]


def new_variables(shape: Sequence[Dim]) -> tuple[Variable, ...]:
    return tuple(Variable(extent) for extent in shape)


def index_of(loop: Sequence[Variable]) -> Index:
    return tuple(variable.dim for variable in loop)


def extents(loop: Sequence[Variable]) -> Shape:
    return tuple(variable.extent for variable in loop)


def replaced(dims: Sequence[Dim], axis: int, value: Dim) -> tuple[Dim, ...]:
    return (*dims[:axis], value, *dims[axis + 1 :])


def count(loop: Sequence[Variable]) -> Dim:
    return product(extents(loop))


def bind_flat(loop: Sequence[Variable], flat: Dim) -> dict[Factor, Dim]:
    """The loop's variables at a row-major position."""
    return dict(zip(loop, unflatten(flat, extents(loop)), strict=True))


def flatten(index: Sequence[Dim], shape: Sequence[Dim]) -> Dim:
    """The row-major position of `index`. It undoes `unflatten` wherever the two meet."""
    assert len(index) == len(shape)
    lane = constant_term(index[-1]) if index else 0  # a vector's lanes share the rest
    return _flattened(*((*index[:-1], index[-1] - lane) if lane else index), *shape) + lane


@remembered
def _flattened(*index_and_shape: Dim) -> Dim:
    rank = len(index_and_shape) // 2
    flat: Dim = 0
    for position, extent in zip(index_and_shape[:rank], index_and_shape[rank:], strict=True):
        flat = flat * extent + position
    shift = constant_term(flat)
    return _with_mods_cancelled(flat - shift) + shift


def unflatten(flat: Dim, shape: Sequence[Dim]) -> Index:
    """The index at a row-major position. Past the end, the first axis longer than 1 runs over."""
    first = next((axis for axis, extent in enumerate(shape) if extent != 1), 0)
    index: list[Dim] = [0] * len(shape)
    for axis in reversed(range(first, len(shape))):
        if shape[axis] != 1:
            index[axis] = flat if axis == first else mod(flat, shape[axis])
            flat = flat if axis == first else floor_div(flat, shape[axis])
    return tuple(index)


def _divisions(dim: Dim) -> list[Operation]:
    factors = dim.factors if isinstance(dim, Polynomial) else ()
    return [factor for factor in factors if isinstance(factor, Operation) and factor.variables]


@remembered
def _with_mods_cancelled(flat: Dim) -> Dim:
    while (simpler := _cancel_one_mod(flat)) is not None:
        flat = simpler
    return flat


def _cancel_one_mod(flat: Dim) -> Dim | None:
    divisions = _divisions(flat)
    if len(divisions) < 2:
        return None
    for factor in divisions:
        if factor.kind is Kind.MOD:
            dividend, divisor = factor.operands
            expanded = Substitution({factor: dividend - divisor * floor_div(dividend, divisor)})(flat)
            if len(_divisions(expanded)) < len(divisions):
                return expanded
    return None


def reshaped_index(index: Sequence[Dim], shape: Sequence[Dim], source_shape: Sequence[Dim]) -> Index:
    """Where element `index` of `shape` lies in `source_shape`, which has as many elements.

    Axes are matched in the smallest groups that are visibly equal in size, so that few need a division.
    """
    result: list[Dim] = []
    end, source_end = len(shape), len(source_shape)
    while source_end > 0:
        start, source_start = end, source_end - 1
        while (size := product(shape[start:end])) != (source_size := product(source_shape[source_start:source_end])):
            if start > 0 and (source_start == 0 or exact_quotient(source_size, size) is not None):
                start -= 1
            elif source_start > 0:
                source_start -= 1
            else:
                break
        flat = flatten(index[start:end], shape[start:end])
        result[:0] = unflatten(flat, source_shape[source_start:source_end])
        end, source_end = start, source_start
    return tuple(result)
