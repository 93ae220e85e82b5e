"""Finds the loops in a kernel's machine code, and spells out one iteration of them."""

import operator
import re
from collections.abc import Callable, Sequence

_BRANCH = re.compile(r"s_c?branch\w* @(\d+)")
_NUMBER = r"(-?\d+|0x[0-9a-f]+)"
_COMPARISON = re.compile(rf"s_cmpk?_(lt|gt|eq|lg)_[iu]32 (s\d+), {_NUMBER}")
_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "lt": operator.lt,
    "gt": operator.gt,
    "eq": operator.eq,
    "lg": operator.ne,
}
_FLAG_TEST = re.compile(r"s_and\w*_b\d+ vcc\w*, exec\w*, (s\S+)")
_MOST_TRIPS = 256


def outer_loops(listing: Sequence[str], within: range | None = None) -> list[range]:
    """The outermost loops of the kernel, or those inside one of its loops, as positions in the listing."""
    loops: list[range] = []
    for start, end in sorted(_backward_branches(listing, within)):
        if loops and start < loops[-1].stop:
            loops[-1] = range(loops[-1].start, max(loops[-1].stop, end + 1))
        else:
            loops.append(range(start, end + 1))
    return loops


def one_iteration(listing: Sequence[str], loop: range) -> list[str] | None:
    """As if every conditional block ran, with inner loops unrolled. None if one of those has no fixed length."""
    executed: list[str] = []
    position = loop.start
    for inner in outer_loops(listing, loop):
        trips, body = _count_trips(listing, inner), one_iteration(listing, inner)
        if trips is None or body is None:
            return None
        executed += [*listing[position : inner.start], *body * trips]
        position = inner.stop
    return [*executed, *listing[position : loop.stop]]


def _backward_branches(listing: Sequence[str], within: range | None) -> list[tuple[int, int]]:
    """Target and position. Inside a loop, one that jumps over a barrier or to the loop's start closes that loop."""
    branches = []
    for position in within or range(len(listing)):
        if (branch := _BRANCH.fullmatch(listing[position])) and (target := int(branch[1])) <= position:
            is_inner = within and target > within.start and not has_barrier(listing[target:position])
            if within is None or is_inner:
                branches.append((target, position))
    return branches


def has_barrier(instructions: Sequence[str]) -> bool:
    return any(line.startswith("s_barrier") for line in instructions)


def _count_trips(listing: Sequence[str], loop: range) -> int | None:
    """Follows a counter that has a constant start, step and limit."""
    body = listing[loop.start : loop.stop]
    if _runs_twice(body):
        return 2
    comparison = _last_match(_COMPARISON, body)
    if comparison is None or not body[-1].startswith("s_cbranch_scc"):
        return None
    relation, counter, limit = comparison.groups()
    start = _last_match(re.compile(rf"s_movk?_[bi]32 {counter}, {_NUMBER}"), listing[: loop.start])
    step = _last_match(re.compile(rf"s_addk?(?:_co)?_i32 {counter}, (?:{counter}, )?{_NUMBER}"), body)
    if start is None or step is None:
        return None
    steps_first = body.index(step[0]) < body.index(comparison[0])
    repeats_if = body[-1].startswith("s_cbranch_scc1")
    for trips in range(1, _MOST_TRIPS):
        compared = _constant(start) + _constant(step) * (trips - 1 + steps_first)
        if _RELATIONS[relation](compared, int(limit, 0)) != repeats_if:
            return trips
    return None


def _runs_twice(body: Sequence[str]) -> bool:
    """In place of a counter, such a loop has a flag, which it tests and then sets to a constant."""
    test = _last_match(_FLAG_TEST, body)
    if test is None or not body[-1].startswith("s_cbranch_vcc"):
        return False
    setting = re.compile(rf"s_mov_b\d+ {re.escape(test[1])}, (0|-1)")
    return _last_match(setting, body[body.index(test[0]) :]) is not None


def _constant(instruction: re.Match[str]) -> int:
    """Its operand, which the listing gives unsigned, in 16 bits where the mnemonic has a k."""
    half = 1 << (15 if "k_" in instruction[0] else 31)
    return (int(instruction[1], 0) + half) % (2 * half) - half


def _last_match(pattern: re.Pattern[str], instructions: Sequence[str]) -> re.Match[str] | None:
    return next(filter(None, map(pattern.fullmatch, reversed(instructions))), None)
