"""The figures of a benchmark, and the ratios between them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rocm_ep._tools.bench.case import SMALL, Data, is_decoding
from rocm_ep._tools.bench.contenders import AS_AMD, OURS
from rocm_ep._tools.bench.reference import ExpectedOutputs
from rocm_ep._tools.bench.timing import Measurement
from rocm_ep._tools.zoo.accuracy import relative_error

FASTEST_PEER = "the fastest peer"
_TOLERANCE = 1e-2  # admits float16 and TF32 arithmetic


@dataclass(frozen=True)
class BenchResult:
    workload: str
    batch: str
    runtime: str
    data: Data
    failure: str | None = None  # where there is one, no time is given
    error: float | None = None
    median_ms: float | None = None
    p10_ms: float | None = None
    p90_ms: float | None = None
    runs: int = 0
    ratio: float | None = None  # a peer's median over ours: above 1 where we are faster
    ratio_as_amd: float | None = None
    floor_ms: float | None = None
    tokens_per_second: float | None = None
    slowest_ms: float | None = None
    slowest_repeated_ms: float | None = None
    peak_memory_bytes: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    suite: str = SMALL

    @property
    def ours(self) -> bool:
        return self.runtime in (OURS, AS_AMD)

    @property
    def row(self) -> tuple[str, str, Data]:
        return self.workload, self.batch, self.data

    @property
    def title(self) -> str:
        where = "data on the GPU" if self.data == "gpu" else "run()"
        return ", ".join(filter(None, (self.workload, self.batch, self.runtime, where)))


@dataclass(frozen=True)
class Start:
    """From asking for a session to its first outputs, in a new process."""

    workload: str
    runtime: str
    empty_cache: bool
    seconds: float | None = None
    failure: str | None = None

    @property
    def ours(self) -> bool:
        return self.runtime == OURS

    @property
    def title(self) -> str:
        return f"{self.workload}, {self.runtime}, first result{' with an empty cache' * self.empty_cache}"


@dataclass(frozen=True)
class Mean:
    peer: str
    batch: str
    data: Data
    ours: str
    ratio: float
    least: float
    workloads: int
    suite: str = SMALL


def wrong_outputs(error: float) -> str | None:
    if error <= _TOLERANCE:
        return None
    return f"Wrong outputs: the relative error is {error:.1e}, and the limit {_TOLERANCE:.0e}."


def with_figures(result: BenchResult, timing: Measurement, reference: ExpectedOutputs) -> BenchResult:
    error = max(relative_error(timing.first, reference.first), relative_error(timing.last, reference.last))
    result = replace(result, error=error if math.isfinite(error) else None, details=timing.details)
    if failure := wrong_outputs(error):
        return replace(result, failure=failure)
    seconds = timing.run_seconds
    p10, median, p90 = (float(value) * 1e3 for value in np.percentile(seconds, [10, 50, 90]))
    result = replace(result, median_ms=median, p10_ms=p10, p90_ms=p90, runs=len(seconds))
    if timing.slowest_repeated_seconds is not None:
        return replace(result, slowest_ms=max(seconds) * 1e3, slowest_repeated_ms=timing.slowest_repeated_seconds * 1e3)
    return replace(result, tokens_per_second=len(seconds) / sum(seconds)) if is_decoding(result.batch) else result


def with_ratios(results: Sequence[BenchResult]) -> list[BenchResult]:
    medians = {(result.row, result.runtime): result.median_ms for result in results}

    def ratio(peer: BenchResult, ours: str) -> float | None:
        median = medians.get((peer.row, ours))
        return peer.median_ms / median if median and peer.median_ms and not peer.ours else None

    return [replace(result, ratio=ratio(result, OURS), ratio_as_amd=ratio(result, AS_AMD)) for result in results]


def geometric_means(results: Sequence[BenchResult]) -> list[Mean]:
    """Of each suite's ratios, for each peer and for the fastest peer of each row."""
    ratios: dict[tuple[str, str, str, Data, str], dict[str, float]] = defaultdict(dict)
    for result in results:
        has_rivals = len({other.runtime for other in results if other.data == result.data and not other.ours}) > 1
        for ours, ratio in ((OURS, result.ratio), (AS_AMD, result.ratio_as_amd)):
            if ratio is not None:
                for peer in (result.runtime, FASTEST_PEER) if has_rivals else (result.runtime,):
                    found = ratios[result.suite, peer, result.batch, result.data, ours]
                    found[result.workload] = min(ratio, found.get(result.workload, math.inf))
    return [
        Mean(peer, batch, data, ours, statistics.geometric_mean(found.values()), min(found.values()), len(found), suite)
        for (suite, peer, batch, data, ours), found in ratios.items()
    ]
