"""Keeps a guess from failing a valid run before it has been checked.

A plan runs each check as soon as its symbols are known. But a guard may wait for data, or lie within a branch or a
loop, and until it has passed, the requirements after it may rest on a wrong guess.
"""

from rocm_ep._compiler.primitives.dataflow import Readback, Region
from rocm_ep._compiler.primitives.timeline import Arrivals
from rocm_ep._compiler.symbolic.checks import Guard, Requirement


def guard_early_requirements(region: Region) -> list[Requirement]:
    """Makes a guard of each requirement that would run before a guard that it follows. Gives those requirements."""
    items, changed = region.checks.items, []
    # Times count the barriers that have been passed.
    arrivals = Arrivals(region)
    inner_guards_at: dict[int, int] = {}  # by the place of the first check that follows them
    for time, barrier in enumerate(region.barriers, 1):
        if not isinstance(barrier, Readback) and any(map(_has_guards, barrier.regions)):
            inner_guards_at[barrier.regions[-1].outer_checks] = time
    latest_guard = 0
    for place, check in enumerate(items if region.barriers else ()):
        latest_guard = max(latest_guard, inner_guards_at.get(place, 0))
        time = arrivals.barriers_before(check.condition)
        if isinstance(check, Guard):
            latest_guard = max(latest_guard, time)
        elif time < latest_guard:
            items[place] = Guard(check.condition)
            changed.append(check)
    return changed


def _has_guards(region: Region) -> bool:
    inner = (inner for barrier in region.barriers if not isinstance(barrier, Readback) for inner in barrier.regions)
    return any(isinstance(check, Guard) for check in region.checks.items) or any(map(_has_guards, inner))
