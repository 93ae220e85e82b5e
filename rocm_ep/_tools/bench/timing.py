"""What happens in a process that is measured. It holds one model on one runtime, from call to call."""

import functools
import itertools
import math
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from rocm_ep._tools.bench.case import CHANGING, TIMED_RUNS, WARM_UP_RUNS, BenchCase, Data, Feeds, Outputs, is_decoding
from rocm_ep._tools.bench.contenders import Contender
from rocm_ep._tools.bench.roofline import Peaks
from rocm_ep._tools.bench.sessions import SessionRuntime, import_library

# A runtime that compiles or searches for each shape would take hours over the changing shapes.
_BUDGET_SECONDS = 4
_FEWEST_TIMED_RUNS = 3
_REPEATS_OF_THE_SLOWEST = 11


class TimedCall(Protocol):
    def run(self, feeds: Feeds) -> Any:
        """Returns once the GPU is idle."""

    def to_host(self, result: Any) -> Outputs: ...


class TimedRuntime(Protocol):
    def prepare(self, case: BenchCase, data: Data, like: Outputs) -> TimedCall:
        """`like` has the shapes and types of the outputs."""

    def details(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Measurement:
    run_seconds: list[float]
    # Of the first run and the last: a runtime may take another path once it is warm, such as replaying a graph.
    first: Outputs
    last: Outputs
    details: dict[str, Any] = field(default_factory=dict)
    slowest_repeated_seconds: float | None = None  # where shapes change: the slowest run's shape, run again


@dataclass
class _Held:
    open_runtime: Callable[[BenchCase], TimedRuntime] | None = None
    runtime: TimedRuntime | None = None


_held = _Held()


def import_runtime(
    contender: Contender, environment: Mapping[str, str] | None = None
) -> Callable[[BenchCase], TimedRuntime]:
    os.environ.update(environment or {})
    if _held.open_runtime is None:
        if contender.library == "torch":
            from rocm_ep._tools.bench.pytorch import TorchRuntime

            _held.open_runtime = functools.partial(TorchRuntime, contender)
        else:
            _held.open_runtime = functools.partial(SessionRuntime, import_library(contender), contender)
    return _held.open_runtime


def get_ready(contender: Contender, environment: Mapping[str, str]) -> None:
    """All that a first result does not count."""
    import_runtime(contender, environment)


def first_result(contender: Contender, case: BenchCase, like: Outputs) -> tuple[float, Outputs]:
    """The seconds from asking for a session to having these outputs."""
    import_runtime(contender)
    start = time.perf_counter()
    call = _runtime(contender, case).prepare(case, contender.data_for(case)[0], like)
    outputs = call.to_host(call.run(case.feeds[0]))
    return time.perf_counter() - start, outputs


def time_case(contender: Contender, case: BenchCase, data: Data, like: Outputs) -> Measurement:
    runtime = _runtime(contender, case)
    call = runtime.prepare(case, data, like)
    first = call.to_host(call.run(case.feeds[0]))
    later = itertools.repeat(case.feeds[0], WARM_UP_RUNS + TIMED_RUNS) if case.repeats else case.feeds[1:]
    deadline = time.perf_counter() + (math.inf if is_decoding(case.batch) else _BUDGET_SECONDS)
    seconds = []
    for feeds in later:
        result = None  # or two results would be alive at once, and the second need fresh memory
        start = time.perf_counter()
        result = call.run(feeds)
        seconds.append(time.perf_counter() - start)
        if start > deadline and len(seconds) >= _FEWEST_TIMED_RUNS:
            break
    warm_up = min(WARM_UP_RUNS, len(seconds) - _FEWEST_TIMED_RUNS)
    repeated = None
    if case.batch == CHANGING:
        slowest = case.feeds[1 + seconds.index(max(seconds[warm_up:]), warm_up)]
        repeated = statistics.median(_seconds(call, slowest) for _ in range(_REPEATS_OF_THE_SLOWEST))
        result = call.run(case.feeds[-1])
    return Measurement(seconds[warm_up:], first, call.to_host(result), runtime.details(), repeated)


def measure_peaks(provider: str, device_id: int) -> Peaks:
    from rocm_ep._tools.bench import pytorch

    return pytorch.measure_peaks(provider, device_id)


def _runtime(contender: Contender, case: BenchCase) -> TimedRuntime:
    if _held.runtime is None:
        _held.runtime = import_runtime(contender)(case)
    return _held.runtime


def _seconds(call: TimedCall, feeds: Feeds) -> float:
    start = time.perf_counter()
    call.run(feeds)
    return time.perf_counter() - start
