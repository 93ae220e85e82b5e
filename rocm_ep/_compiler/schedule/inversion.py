"""Finds out whether a map reads each element of a tensor exactly once, and if so, which of its elements reads which."""

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import row_major
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Loop, Tensor
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import Index, count, extents, flatten, reshaped_index
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Variable, sole_factor, variables


def reader_of(element: Index, load: Expression, loop: Loop, checks: Checks) -> Index | None:
    """The point of `loop` at which `load` reads `element`; None unless the two match one to one."""
    if load.operands[0] is not scalar.TRUE:
        return None
    varying = [variable for variable in loop if variable.extent != 1]
    found = _through_transpose(element, load, varying, checks) or _through_reshape(element, load, varying, checks)
    if found is None:
        return None
    return tuple(found.get(variable, 0) for variable in loop)


def _through_transpose(
    element: Index, load: Expression, loop: list[Variable], checks: Checks
) -> dict[Factor, Dim] | None:
    found: dict[Factor, Dim] = {}
    for position, size, value in zip(load.dims, load.detail.shape, element, strict=True):
        if size != 1:
            variable = sole_factor(position)
            if not isinstance(variable, Variable) or variable in found or not checks.same(variable.extent, size):
                return None
            found[variable] = value
    return found if found.keys() == set(loop) else None


def _through_reshape(
    element: Index, load: Expression, loop: list[Variable], checks: Checks
) -> dict[Factor, Dim] | None:
    source: Tensor = load.detail
    for order in dict.fromkeys((source.order, row_major(source.rank))):
        shape = [source.shape[axis] for axis in order]
        nested = _nesting(flatten([load.dims[axis] for axis in order], shape), loop)
        if nested is not None and checks.same(count(nested), source.size):
            index = reshaped_index([element[axis] for axis in order], shape, extents(nested))
            return dict(zip(nested, index, strict=True))
    return None


def _nesting(offset: Dim, loop: list[Variable]) -> Loop | None:
    """The variables, outermost first, if `offset` is their row-major position."""
    nested: Loop = ()
    for _ in loop:
        stride = count(nested)
        inner = (v for v in loop if v in variables(offset) and v not in variables(offset - v.dim * stride))
        if (variable := next(inner, None)) is None:
            return None
        nested, offset = (variable, *nested), offset - variable.dim * stride
    return nested if offset == 0 else None
