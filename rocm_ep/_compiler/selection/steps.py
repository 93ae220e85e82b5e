"""A recurrent layer as one kernel, whose blocks wait for those of the step before."""

from dataclasses import dataclass

from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Loop, Primitive
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable
from rocm_ep._plan.program import COUNTER_COUNT

_MOST_UNITS = 512  # a unit's weights fit in the registers of one wave
# Each chain reads all its weights at each step. Past this, a GEMM that shares them outweighs its launches.
_MOST_WEIGHTS_IN_A_STEP = 1 << 21
_MOST_STATE_ELEMENTS = 1 << 25  # which also bounds the grid


@dataclass(frozen=True, eq=False)
class Steps(Primitive):
    """Its tensor has the states before each step and after the last, as [row, state, *chains, unit].

    The next states are functions of a skeleton's results: for each `gate`, the sum of `weight` times the hidden state
    over `depth`, and then the unit's own states. A layer has up to three, of which the first is multiplied.
    """

    step: Variable
    chains: Loop
    unit: Variable
    gate: Variable
    depth: Variable
    weight: Expression
    first_hidden: Expression
    next_hidden: Expression
    first_memory: Expression | None = None
    next_memory: Expression | None = None
    first_pending: Expression | None = None
    next_pending: Expression | None = None

    @property
    def states(self) -> list[tuple[Expression, Expression]]:
        """The first and the next value of each."""
        firsts = self.first_hidden, self.first_memory, self.first_pending
        nexts = self.next_hidden, self.next_memory, self.next_pending
        return [(first, following) for first, following in zip(firsts, nexts, strict=True) if first and following]


def suits_one_kernel(steps: Dim, chains: Dim, units: Dim, gates: int) -> Dim:
    if not isinstance(units, int) or not 0 < units <= _MOST_UNITS:
        return 0
    most_chains = min(_MOST_WEIGHTS_IN_A_STEP // (gates * units * units), COUNTER_COUNT - 1)
    limits = ((most_chains, chains), (_MOST_STATE_ELEMENTS // max(units, 16), (steps + 1) * chains))
    return dims.all_of(dims.at_least(*limit) for limit in limits)
