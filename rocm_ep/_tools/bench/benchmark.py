"""Runs a benchmark. Models are prepared side by side, and then one process at a time is measured."""

import contextlib
import importlib.util
import math
import os
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rocm_ep._base.isolation import Worker, WorkerError
from rocm_ep._tools.bench import timing
from rocm_ep._tools.bench.case import BenchCase
from rocm_ep._tools.bench.contenders import CPU, OURS, Contender
from rocm_ep._tools.bench.gpu import CardReading, Gauge
from rocm_ep._tools.bench.reference import ExpectedOutputs, compute_reference
from rocm_ep._tools.bench.results import BenchResult, Start, with_figures, with_ratios, wrong_outputs
from rocm_ep._tools.bench.roofline import Peaks
from rocm_ep._tools.zoo.accuracy import relative_error

Exporters = Mapping[Path, Callable[[], None]]  # for each model that does not exist yet
_Value = TypeVar("_Value")

# What the processes of one model may hold at once.
_GPU_BYTES_A_MODEL = 6 << 30
_HOST_BYTES_A_MODEL = 8 << 30
_PREPARATION_SHARE = 0.6  # of the time that is left
_LOGGED_CHARACTERS = 300


@dataclass(frozen=True)
class BenchSettings:
    timeout: float  # for each step
    time_limit: float = math.inf  # for all of them
    models_at_once: int | None = None
    cold_starts: bool = True


@dataclass(frozen=True)
class BenchReport:
    card: CardReading | None
    peaks: Peaks | None
    results: list[BenchResult]
    starts: list[Start]


@dataclass
class _BenchJob:
    """A process, and the cases of one model that it runs."""

    contender: Contender
    cases: Sequence[BenchCase]
    empty_cache: bool = False  # then only its first result is measured
    worker: Worker = field(default_factory=Worker)
    failure: str | None = None

    @property
    def rank(self) -> tuple[bool, ...]:
        """Those that hold memory go first. What matters least goes last, where a time limit cuts it."""
        return not self.contender.starts_ahead, self.empty_cache, self.contender.fixed_shapes


class Benchmark:
    def __init__(
        self, provider: str, contenders: Sequence[Contender], settings: BenchSettings, log: Callable[[str], None]
    ) -> None:
        self._contenders, self._settings, self._log_line = contenders, settings, log
        self._began = time.monotonic()
        self._end = self._deadline = self._began + settings.time_limit
        self._device = provider, contenders[0].device_id
        self._references: dict[tuple[Path, str], ExpectedOutputs | str] = {}  # or why there is none
        self._workers: list[Worker] = []
        self._results: list[BenchResult] = []
        self._starts: list[Start] = []
        self._peaks: Peaks | None = None

    def run(self, cases: Sequence[BenchCase], exporters: Exporters) -> BenchReport:
        self._gauge = Gauge(*self._device)
        models = list(dict.fromkeys(case.model for case in cases))
        size = self._settings.models_at_once or _models_that_fit(self._gauge.card)
        whole_card = self._device[0] != CPU and not self._contenders[0].on_slice
        wants_peaks = whole_card and importlib.util.find_spec("torch") is not None
        try:
            for first in range(0, len(models), size):
                group = [[case for case in cases if case.model == model] for model in models[first : first + size]]
                self._run_group(group, exporters, with_peaks=wants_peaks and not first)
        finally:
            self._gauge.close()
        rows, runtimes = [(case.name, case.batch) for case in cases], [item.name for item in self._contenders]
        self._results.sort(key=lambda item: (rows.index((item.workload, item.batch)), runtimes.index(item.runtime)))
        return BenchReport(self._gauge.card, self._peaks, with_ratios(self._results), self._starts)

    def _run_group(self, group: Sequence[Sequence[BenchCase]], exporters: Exporters, *, with_peaks: bool) -> None:
        jobs = sorted((job for cases in group for job in self._plan_jobs(cases)), key=lambda job: job.rank)
        peaks_worker = Worker()
        self._workers = [peaks_worker, *(job.worker for job in jobs)]
        # A thread only waits for a process, or for another thread.
        with (
            tempfile.TemporaryDirectory() as scratch,
            ThreadPoolExecutor(len(jobs) + sum(len(cases) + 1 for cases in group)) as threads,
        ):
            try:
                self._deadline = time.monotonic() + (self._end - time.monotonic()) * _PREPARATION_SHARE
                models = {cases[0].model: threads.submit(self._export, cases[0], exporters) for cases in group}
                tasks = [
                    *(threads.submit(self._refer, case, models[case.model]) for cases in group for case in cases),
                    *(threads.submit(self._prepare, job, models[job.cases[0].model], scratch) for job in jobs),
                ]
                if with_peaks:
                    with contextlib.suppress(WorkerError):
                        self._call(peaks_worker, timing.get_ready, Contender("", "torch", self._device[0]), {})
                for task in tasks:
                    task.result()
                self._deadline = self._end
                if with_peaks:
                    self._measure_peaks(peaks_worker)
                for job in jobs:
                    self._measure(job)
                    job.worker.stop(patience=0)
            except BaseException:
                self._deadline = self._end = -math.inf
                raise
            finally:
                for worker in self._workers:
                    worker.stop(patience=0)

    def _plan_jobs(self, cases: Sequence[BenchCase]) -> Iterator[_BenchJob]:
        for contender in self._contenders:
            suited = [case for case in cases if contender.data_for(case)]
            if contender.fixed_shapes:
                yield from (_BenchJob(contender, [case]) for case in suited)
            elif suited:
                yield _BenchJob(contender, suited)
            if contender.name == OURS and contender.provider != CPU and self._settings.cold_starts and suited:
                yield _BenchJob(contender, suited[:1], empty_cache=True)

    def _export(self, case: BenchCase, exporters: Exporters) -> None:
        if case.model in exporters:
            try:
                self._call_once(exporters[case.model])
            except WorkerError as error:
                raise WorkerError(f"It could not be exported. {error}") from error
            self._log(f"{case.name}: exported")

    def _refer(self, case: BenchCase, exported: Future[None]) -> None:
        try:
            exported.result()
            self._references[case.model, case.batch] = self._call_once(compute_reference, case)
        except WorkerError as error:
            self._references[case.model, case.batch] = f"The CPU provider gave no reference. {error}"

    def _prepare(self, job: _BenchJob, exported: Future[None], scratch: str) -> None:
        """Leaves the job's process with its imports done, or started if it starts ahead, and our kernels cached."""
        contender, case = job.contender, job.cases[0]
        # The vendors' compilers have caches too.
        empty = {"ROCM_EP_CACHE_DIR": tempfile.mkdtemp(dir=scratch), "CUDA_CACHE_DISABLE": "1", "AMD_COMGR_CACHE": "0"}
        try:
            self._call(job.worker, timing.get_ready, contender, empty if job.empty_cache else {})
            if contender.library != "torch":
                exported.result()
            if contender.starts_ahead:
                seconds, _ = self._call(job.worker, timing.first_result, contender, case, [])
            elif contender.ours and not job.empty_cache:
                seconds, _ = self._call_once(timing.first_result, contender, case, [])
            else:
                return
            self._log(f"{case.name}, {contender.name}: prepared in {seconds:.1f} s")
        except WorkerError as error:
            job.failure = str(error)

    def _measure_peaks(self, worker: Worker) -> None:
        try:
            self._peaks = self._call(worker, timing.measure_peaks, *self._device)
        except WorkerError as error:
            self._log(f"There is no roofline floor, as the card's limits could not be measured. {error}")
        worker.stop(patience=0)

    def _measure(self, job: _BenchJob) -> None:
        contender = job.contender
        if not contender.starts_ahead:
            self._gauge.reset()
            self._measure_start(job)
        for case in () if job.empty_cache else job.cases:
            reference = self._references[case.model, case.batch]
            for data in contender.data_for(case):
                result = BenchResult(case.name, case.batch, contender.name, data, job.failure, suite=case.suite)
                if isinstance(reference, str):
                    result = replace(result, failure=reference)
                elif data == "gpu" and not all(map(_is_numeric, (*case.feeds[0].values(), *reference.first))):
                    continue
                elif not job.failure:
                    result = self._time(job, case, result, reference)
                self._results.append(result)
                self._log(f"{result.title}: {_brief(result.failure) or f'{result.median_ms:.3f} ms'}")

    def _measure_start(self, job: _BenchJob) -> None:
        case = job.cases[0]
        reference = self._references[case.model, case.batch]
        start = Start(case.name, job.contender.name, job.empty_cache, failure=job.failure)
        if isinstance(reference, str):
            return
        if not job.failure:
            try:
                with self._gauge.watching():
                    seconds, outputs = self._call(job.worker, timing.first_result, job.contender, case, reference.first)
                failure = wrong_outputs(relative_error(outputs, reference.first))
                start = replace(start, seconds=None if failure else seconds, failure=failure)
            except WorkerError as error:
                job.failure = str(error)
                start = replace(start, failure=job.failure)
        if not job.contender.fixed_shapes:
            self._starts.append(start)
            self._log(f"{start.title}: {_brief(start.failure) or f'{start.seconds:.2f} s'}")

    def _time(self, job: _BenchJob, case: BenchCase, result: BenchResult, reference: ExpectedOutputs) -> BenchResult:
        try:
            found = self._call(job.worker, timing.time_case, job.contender, case, result.data, reference.first)
        except WorkerError as error:
            return replace(result, failure=str(error))
        return replace(
            with_figures(result, found, reference),
            floor_ms=reference.work.floor_ms(self._peaks) if reference.work and self._peaks else None,
            peak_memory_bytes=None if job.contender.starts_ahead else self._gauge.peak_bytes(),
        )

    def _call(self, worker: Worker, function: Callable[..., _Value], *arguments: Any) -> _Value:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise WorkerError("Not run, for the time limit.")
        return worker.call(function, *arguments, timeout=min(self._settings.timeout, round(left, 1)))

    def _call_once(self, function: Callable[..., _Value], *arguments: Any) -> _Value:
        worker = Worker()
        self._workers.append(worker)
        try:
            return self._call(worker, function, *arguments)
        finally:
            worker.stop(patience=0)

    def _log(self, text: str) -> None:
        self._log_line(f"[{time.monotonic() - self._began:3.0f} s] {text}")


def _models_that_fit(card: CardReading | None) -> int:
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    on_gpu = (card.total_bytes - card.used_bytes) // _GPU_BYTES_A_MODEL if card else 1
    return max(1, min(len(os.sched_getaffinity(0)), host_bytes // _HOST_BYTES_A_MODEL, on_gpu))


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _brief(failure: str | None) -> str | None:
    return failure and textwrap.shorten(failure, _LOGGED_CHARACTERS)
