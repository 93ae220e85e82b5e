"""What a choice may depend on."""

from dataclasses import dataclass, replace

from rocm_ep._base.targets import Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.selection.tuning import Tuning
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, Symbol

_FEWEST_COMPUTE_UNITS = 8  # a smaller GPU is treated as this one, so that tiny problems need only one kernel


@dataclass(frozen=True)
class Criteria:
    target: Target
    options: CompileOptions
    tuning: Tuning
    is_optimistic: bool  # whether this is a variant that guesses
    compute_units: Symbol  # of the card, which only the running plan knows
    trial: tuple[Dim, Dim] | None  # the place in the catalogue, and the number of splits, that a tuner asks for

    @property
    def units_to_fill(self) -> Dim:
        if (pinned := self.tuning.pinned.units_to_fill) is not None:
            return pinned
        # The narrower this range, the fewer tilings a fixed size has to have compiled.
        target = self.target
        fewest = max(0 if target.emulated else target.fewest_units, _FEWEST_COMPUTE_UNITS)
        return dims.clamp(self.compute_units.dim, fewest, target.compute_units * 5 // 4)


def as_staged(target: Target, options: CompileOptions) -> Target:
    """The target as `stage_tiles` leaves it."""
    return replace(target, async_copy=False, group_atom=None, tf32_group_atom=None) if options.stage_tiles else target
