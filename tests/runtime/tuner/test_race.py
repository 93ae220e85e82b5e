"""The tuner's decisions, on made-up times and values."""

import math
from collections import Counter

import numpy as np

from rocm_ep._runtime.tuner.race import RULES, Candidate, race
from rocm_ep._runtime.tuner.revealing import revealing, reveals_errors
from rocm_ep._runtime.tuner.timed_plan import Site, Timing
from tests.support.operators import noise

SMALL, LARGE = Site("p", 1), Site("p", 1000)
FAST, CLOSE, SLOW = Candidate("fast", 2), Candidate("close", 1), Candidate("slow", 1)
TIMES = {
    RULES: {SMALL: Timing("usual", 2, 20), LARGE: Timing("usual", 1, 100)},
    FAST: {SMALL: Timing("fast", 2, 10), LARGE: Timing("usual", 1, 50)},
    CLOSE: {SMALL: Timing("close", 2, 30), LARGE: Timing("close", 1, 99)},
    SLOW: {SMALL: Timing("slow", 2, 90), LARGE: Timing("slow", 1, 900)},
}


def run_race(seconds_each):
    runs = Counter()

    def run(candidate):
        runs[candidate] += 1
        return TIMES[candidate]

    return race([SMALL, LARGE], [FAST, CLOSE, SLOW], run, seconds_each), runs


def test_a_winner_must_have_served_and_be_clearly_faster():
    (small, large), runs = run_race(math.inf)
    assert (small.record.tiling, small.record.splits, small.launches) == ("fast", 2, 2)
    assert (small.record.microseconds, small.record.default_microseconds) == (5, 10)
    assert (large.record.tiling, large.default_tiling) == ("default", "usual")
    assert runs[SLOW] < runs[CLOSE] == runs[RULES]


def test_a_time_limit_still_times_each_once():
    findings, runs = run_race(1e-12)
    assert runs == dict.fromkeys(TIMES, 1)
    assert findings == run_race(math.inf)[0]


def test_blank_floats_are_replaced_and_other_inputs_kept():
    inputs = [np.zeros((8, 8), np.float16), noise(8, 8), np.ones(64, np.int64), np.ones(4, np.float32)]
    blank, *others = revealing(inputs)
    assert not reveals_errors(inputs[0])
    assert reveals_errors(blank)
    assert all(new is old for new, old in zip(others, inputs[1:], strict=True))
