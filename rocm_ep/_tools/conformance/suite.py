"""Runs many cases on every core. A crash or a hang costs only its own case."""

import contextlib
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from rocm_ep._base.isolation import Worker, WorkerError
from rocm_ep._toolchain.pool import count_cores
from rocm_ep._toolchain.source import Progress
from rocm_ep._tools.conformance.cases import ConformanceCase
from rocm_ep._tools.conformance.kernels import build_ahead
from rocm_ep._tools.conformance.verdicts import CaseResult, Grade, judge

_MOST_CASES_IN_A_BATCH = 24


def run_cases(
    cases: Sequence[ConformanceCase],
    provider: str,
    options: Mapping[str, str],
    *,
    jobs: int | None = None,
    timeout: float = 120,
    progress: Progress = lambda done, total: None,
    judge: Callable[[ConformanceCase, str, Mapping[str, str]], CaseResult] = judge,
) -> list[CaseResult]:
    """A result for each case, in order. `timeout` is for one case, in seconds."""
    jobs = max(min(jobs or count_cores(), len(cases)), 1)
    size = max(min(_MOST_CASES_IN_A_BATCH, math.ceil(len(cases) / jobs)), 1)
    batches = deque(cases[start : start + size] for start in range(0, len(cases), size))
    results: dict[str, CaseResult] = {}
    lock, cancelled = threading.Lock(), threading.Event()

    def work(worker: Worker) -> None:
        try:
            for batch in _drain(batches):
                with contextlib.suppress(WorkerError):
                    worker.call(build_ahead, batch, provider, options, timeout=timeout)
                for case in batch:
                    if cancelled.is_set():
                        return
                    try:
                        result = worker.call(judge, case, provider, options, timeout=timeout)
                    except WorkerError as error:
                        result = CaseResult(case.name, Grade.CRASHED, str(error))
                    with lock:
                        results[case.name] = result
                        progress(len(results), len(cases))
        finally:
            worker.stop()

    cores = sorted(os.sched_getaffinity(0))
    with ThreadPoolExecutor(jobs) as threads:
        try:
            for finished in as_completed(threads.submit(work, Worker(cores[i::jobs] or cores)) for i in range(jobs)):
                finished.result()
        finally:
            cancelled.set()
    return [results[case.name] for case in cases]


def _drain(batches: deque[Sequence[ConformanceCase]]) -> Iterator[Sequence[ConformanceCase]]:
    """Several threads may drain one queue."""
    with contextlib.suppress(IndexError):
        while True:
            yield batches.popleft()
