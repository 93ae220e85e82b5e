"""Finds query heads that share a key head, where a model spells that out by repeating its keys and values."""

from rocm_ep._compiler.primitives.expression import Expression, loads
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Loop
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import Variable, factors, sole_factor


def shared_heads(loop: Loop, value: Expression) -> tuple[Variable, Variable, Variable] | None:
    """A variable of the loop, and its outer and inner parts, if `value` depends only on the outer one."""
    for division in (factor for load in loads([value]) for dim in load.dims for factor in factors(dim)):
        if not isinstance(division, Operation) or division.kind is not Kind.FLOOR_DIV:
            continue
        head, sharing = sole_factor(division.operands[0]), division.operands[1]
        if not isinstance(head, Variable) or head not in loop:
            continue
        if isinstance(head.extent, int) and isinstance(sharing, int) and sharing > 1 and head.extent % sharing == 0:
            outer, inner = Variable(head.extent // sharing), Variable(sharing)
            if inner not in rewrite(value, {head: outer.dim * sharing + inner.dim}).variables:
                return head, outer, inner
    return None
