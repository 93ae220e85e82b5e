"""Finds the fastest candidate for each site. One run tries one candidate on every GEMM at once."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rocm_ep._compiler.tuning_file import DEFAULT, Record
from rocm_ep._runtime.tuner.timed_plan import Site, Timing

_ROUNDS = 9
_ROUNDS_FOR_ALL = 2  # after these, only candidates near the lead somewhere go on
_NEAR = 1.25
_MARGIN = 0.97  # a smaller gain may be noise, and costs another kernel to compile


class Candidate(NamedTuple):
    tiling: str
    splits: int

    def __str__(self) -> str:
        return self.tiling if self.splits == 1 else f"{self.tiling} split {self.splits} ways"


RULES = Candidate(DEFAULT, 1)


@dataclass(frozen=True)
class Finding:
    record: Record
    launches: int  # in a run
    default_tiling: str


def race(
    sites: Collection[Site],
    candidates: Sequence[Candidate],
    run: Callable[[Candidate], Mapping[Site, Timing]],
    seconds_each: float,
) -> list[Finding]:
    """Candidates take turns, so that a drifting clock favours none. Each is timed once whatever `seconds_each`."""
    samples: dict[Site, dict[Candidate, list[float]]] = {site: defaultdict(list) for site in sites}
    defaults: dict[Site, Timing] = {}
    spent = dict.fromkeys((RULES, *candidates), 0.0)
    running = list(spent)
    for finished in range(1, _ROUNDS + 1):
        for candidate in running:
            start, timings = time.perf_counter(), run(candidate)
            spent[candidate] += time.perf_counter() - start
            for site in samples.keys() & timings.keys():
                if candidate == RULES:
                    defaults[site] = timings[site]
                if candidate.tiling in (DEFAULT, timings[site].tiling):  # where it cannot serve, the rules step in
                    samples[site][candidate].append(timings[site].microseconds / timings[site].launches)
        wanted = _near_the_lead(samples) if finished >= _ROUNDS_FOR_ALL else set(running)
        running = [c for c in running if (c == RULES or c in wanted) and spent[c] < seconds_each]
    return [_judge(site, samples[site], defaults[site]) for site in sites if site in defaults]


def _near_the_lead(samples: Mapping[Site, Mapping[Candidate, list[float]]]) -> set[Candidate]:
    near: set[Candidate] = set()
    for times in samples.values():
        lead = min(map(min, times.values()), default=0)
        near.update(candidate for candidate, own in times.items() if min(own) <= lead * _NEAR)
    return near


def _judge(site: Site, samples: Mapping[Candidate, list[float]], default: Timing) -> Finding:
    medians = {candidate: statistics.median_low(times) for candidate, times in samples.items()}
    best = min(medians, key=medians.__getitem__)
    if medians[best] >= medians[RULES] * _MARGIN:
        best = RULES
    record = Record(*site, *best, round(medians[best], 2), round(medians[RULES], 2))
    return Finding(record, default.launches, default.tiling)
