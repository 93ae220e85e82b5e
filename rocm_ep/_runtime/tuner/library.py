"""Races the vendor's DNN library against our own kernels, for each convolution at exactly its shape."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from rocm_ep._compiler.selection.tuning import Convolver
from rocm_ep._compiler.tuning_file import LIBRARY, Record
from rocm_ep._graph.model import Array
from rocm_ep._runtime.registry.dnn import why_no_dnn_library
from rocm_ep._runtime.tuner.agreement import Answers, Judge
from rocm_ep._runtime.tuner.race import RULES, Candidate, Finding, race
from rocm_ep._runtime.tuner.subject import Subject
from rocm_ep._runtime.tuner.timed_plan import Site, TimedPlan, Timing
from rocm_ep._runtime.tuner.whole_runs import WholeRuns
from rocm_ep._toolchain.source import Progress

_CANDIDATE = Candidate(LIBRARY, 1)

_log = logging.getLogger("rocm_ep")


class LibraryTrial:
    """For one tuner."""

    def __init__(self, judge: Judge, whole_runs: WholeRuns, seconds_each: float) -> None:
        self.kernels_compiled = 0
        self._whole_runs = whole_runs
        self._judge, self._provider, self._seconds_each = judge, judge.provider, seconds_each
        self._is_usable: bool | None = None  # until there is a convolution to try

    def findings(
        self, subject: Subject, records: Sequence[Record], inputs: Sequence[Array], progress: Progress | None
    ) -> list[Finding]:
        """For each convolution that `records` do not have yet. They also give the tilings to beat."""
        if not subject.has_convolutions or not self._can_try():
            return []
        tilings = [record for record in records if record.tiling != LIBRARY]
        own = self._timed_plan(subject, tilings, Convolver.OURS, progress)
        defaults = own.time(inputs)
        sites = defaults.keys() - {Site(record.product, record.rows) for record in records}
        if not sites:
            return []
        library = self._timed_plan(subject, tilings, Convolver.DNN_LIBRARY, progress)
        if not library.check(inputs, Answers(self._judge, own.checked_outputs(inputs)))[1]:
            _log.warning(
                "The DNN library's convolutions disagree with ours on %s, and are not used.", subject.target.name
            )
            self._is_usable = False
            return []

        def run(candidate: Candidate) -> dict[Site, Timing]:
            timings = (own if candidate == RULES else library).time(inputs)
            # The library's call and the kernels around it count as one.
            return {site: replace(timing, launches=defaults[site].launches) for site, timing in timings.items()}

        findings = race(sites, [_CANDIDATE], run, self._seconds_each)
        return self._whole_runs.confirm(findings, subject, records, inputs, progress)

    def _can_try(self) -> bool:
        if self._is_usable is None:
            reason = why_no_dnn_library(self._provider)
            self._is_usable = reason is None
            if reason:
                _log.info("Convolutions are tuned among our own kernels alone. %s", reason)
        return self._is_usable

    def _timed_plan(
        self, subject: Subject, records: Sequence[Record], convolver: Convolver, progress: Progress | None
    ) -> TimedPlan:
        plan = TimedPlan(self._provider, subject.observe(records, convolver=convolver), progress)
        self.kernels_compiled += plan.kernels_compiled
        return plan
