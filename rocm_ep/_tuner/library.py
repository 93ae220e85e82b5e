"""Races the vendor's DNN library against our own kernels, for each convolution at exactly its shape."""

import logging
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from rocm_ep._compiler.observed import Subject
from rocm_ep._graph.model import Array
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._registry import Memory
from rocm_ep._registry.dnn import why_no_dnn_library
from rocm_ep._toolchain.source import Progress
from rocm_ep._tuner.agreement import Answers, Judge
from rocm_ep._tuner.probe import Probe, Site, Timing
from rocm_ep._tuner.race import RULES, Candidate, Finding, race
from rocm_ep._tuning_file import DEFAULT, LIBRARY, Record

_CANDIDATE = Candidate(LIBRARY, 1)
_WARM_UP_RUNS = 4  # by which a plan has built its graph
_TIMED_RUNS = 9
_MARGIN = 0.99

_log = logging.getLogger("rocm_ep")


class LibraryTrial:
    """For one tuner."""

    def __init__(self, judge: Judge, seconds_each: float) -> None:
        self.kernels_compiled = 0
        self._judge, self._provider, self._seconds_each = judge, judge.provider, seconds_each
        self._is_usable: bool | None = None  # until there is a convolution to try

    def findings(
        self, subject: Subject, records: Sequence[Record], inputs: Sequence[Array], progress: Progress | None
    ) -> list[Finding]:
        """For each convolution that `records` do not have yet. They also give the tilings to beat."""
        if not subject.has_convolutions or not self._can_try():
            return []
        tilings = [record for record in records if record.tiling != LIBRARY]
        own = self._probe(subject, tilings, DEFAULT, progress)
        defaults = own.time(inputs)
        sites = defaults.keys() - {Site(record.product, record.rows) for record in records}
        if not sites:
            return []
        library = self._probe(subject, tilings, LIBRARY, progress)
        if not library.check(inputs, Answers(self._judge, own.witnessed(inputs)))[1]:
            _log.warning(
                "The DNN library's convolutions disagree with ours on %s, and are not used.", subject.target.name
            )
            self._is_usable = False
            return []

        def run(candidate: Candidate) -> dict[Site, Timing]:
            timings = (own if candidate == RULES else library).time(inputs)
            # The library's call and the kernel that finishes it count as one.
            return {site: replace(timing, launches=defaults[site].launches) for site, timing in timings.items()}

        findings = race(sites, [_CANDIDATE], run, self._seconds_each)
        winners = [finding.record for finding in findings if finding.record.tiling == LIBRARY]
        if not winners or self._speeds_up_runs(subject, records, winners, inputs, progress):
            return findings
        return [replace(finding, record=_as_default(finding.record)) for finding in findings]

    def _can_try(self) -> bool:
        if self._is_usable is None:
            reason = why_no_dnn_library(self._provider)
            self._is_usable = reason is None
            if reason:
                _log.info("Convolutions are tuned among our own kernels alone. %s", reason)
        return self._is_usable

    def _probe(self, subject: Subject, records: Sequence[Record], way: str, progress: Progress | None) -> Probe:
        probe = Probe(self._provider, subject.observe(records, convolutions=way), progress)
        self.kernels_compiled += probe.kernels_compiled
        return probe

    def _speeds_up_runs(
        self,
        subject: Subject,
        records: Sequence[Record],
        winners: Sequence[Record],
        inputs: Sequence[Array],
        progress: Progress | None,
    ) -> bool:
        """A plan that calls the library cannot be replayed as a graph, which only the time of whole runs shows."""
        executables = []
        for chosen in (records, [*records, *winners]):
            plan, compiled = subject.draft(chosen).build(progress)
            self.kernels_compiled += compiled
            executables.append(self._provider.load(encode_plan(plan), len(plan.outputs)))
        on_device = [self._provider.to_device(array) if array.dtype.kind == "f" else array for array in inputs]
        times: tuple[list[float], ...] = ([], [])
        for _ in range(_WARM_UP_RUNS + _TIMED_RUNS):
            for executable, samples in zip(executables, times, strict=True):
                start = time.perf_counter()
                executable.run_bound(on_device, [Memory.DEVICE] * len(plan.outputs))
                samples.append(time.perf_counter() - start)
        before, after = (statistics.median(samples[_WARM_UP_RUNS:]) for samples in times)
        return after < before * _MARGIN


def _as_default(record: Record) -> Record:
    return replace(record, tiling=DEFAULT, microseconds=record.default_microseconds)
