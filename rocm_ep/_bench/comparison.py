"""Times each case on each contender, checks the outputs, and works out the figures."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rocm_ep._bench.accuracy import TOLERANCE, relative_error
from rocm_ep._bench.preparation import Prepared
from rocm_ep._bench.timing import CPU, Case, Contender, Outputs, installed_providers, time_case
from rocm_ep._isolation import WorkerError, run_isolated

# For each of our providers, those of ONNX Runtime that run on the same hardware.
_PEERS = {
    "ROCMExecutionProvider": ("MIGraphXExecutionProvider", "ROCMExecutionProvider"),
    "CUDAExecutionProvider": ("CUDAExecutionProvider",),
    CPU: (CPU,),
}


@dataclass(frozen=True)
class Result:
    workload: str
    batch: str
    runtime: str
    failure: str | None = None  # where there is one, no time is given
    error: float | None = None
    median_ms: float | None = None
    p10_ms: float | None = None
    p90_ms: float | None = None
    runs: int = 0
    first_result_s: float | None = None
    ratio: float | None = None  # a peer's median over ours: above 1 where we are faster
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Mean:
    runtime: str
    batch: str
    ratio: float
    workloads: int


def find_peers(provider: str) -> list[Contender]:
    installed = run_isolated(installed_providers)
    return [Contender(peer) for peer in _PEERS.get(provider, ()) if peer in installed]


def compare(prepared: Prepared, ours: Contender, peers: Sequence[Contender], timeout: float) -> Iterator[Result]:
    """Our result, then each peer's. Only one process runs at a time."""
    case, reference = prepared.case, prepared.reference
    if reference is None or prepared.failure:
        baseline = Result(case.name, case.batch, ours.name, prepared.failure)
    else:
        baseline = _measure(case, ours, reference, timeout)
    yield baseline
    if reference is None:
        return
    for peer in peers:
        result = _measure(case, peer, reference, timeout)
        if baseline.median_ms and result.median_ms:
            result = replace(result, ratio=result.median_ms / baseline.median_ms)
        yield result


def geometric_means(results: Sequence[Result]) -> list[Mean]:
    """Of the ratios, for each peer and batch."""
    ratios = defaultdict(list)
    for result in results:
        if result.ratio is not None:
            ratios[result.runtime, result.batch].append(result.ratio)
    return [Mean(*key, statistics.geometric_mean(values), len(values)) for key, values in ratios.items()]


def _measure(case: Case, contender: Contender, reference: tuple[Outputs, Outputs], timeout: float) -> Result:
    result = Result(case.name, case.batch, contender.name)
    try:
        timing = run_isolated(time_case, case, contender, timeout=timeout)
    except WorkerError as failure:
        return replace(result, failure=str(failure))
    errors = list(map(relative_error, timing.outputs, reference))
    result = replace(result, error=max(errors) if math.isfinite(max(errors)) else None, details=timing.details)
    if max(errors) > TOLERANCE:
        found = f"{errors[0]:.1e} on the first run and {errors[1]:.1e} on the last"
        return replace(result, failure=f"wrong outputs: the relative error is {found}, and the limit {TOLERANCE:.0e}")
    p10, median, p90 = (float(value) * 1e3 for value in np.percentile(timing.run_seconds, [10, 50, 90]))
    return replace(
        result,
        median_ms=median,
        p10_ms=p10,
        p90_ms=p90,
        runs=len(timing.run_seconds),
        first_result_s=timing.first_result_seconds,
    )
