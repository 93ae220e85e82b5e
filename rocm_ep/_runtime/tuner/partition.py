"""Tunes the GEMMs of one partition, for the inputs that it is given."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rocm_ep._base.errors import ProviderError
from rocm_ep._base.targets import find_target
from rocm_ep._compiler.selection.tiles import Tile, catalogue
from rocm_ep._compiler.tuning_file import DEFAULT, Record, add_records, check_writable, read_records
from rocm_ep._graph.model import Array, Graph
from rocm_ep._runtime.registry import Provider
from rocm_ep._runtime.registry.executable import DeclinedInputsError
from rocm_ep._runtime.registry.host import read_compile_options
from rocm_ep._runtime.selftest import trusted_target
from rocm_ep._runtime.tuner.agreement import Answers, Judge
from rocm_ep._runtime.tuner.library import LibraryTrial
from rocm_ep._runtime.tuner.race import RULES, Candidate, Finding, race
from rocm_ep._runtime.tuner.revealing import revealing, reveals_errors
from rocm_ep._runtime.tuner.subject import Subject, subjects
from rocm_ep._runtime.tuner.timed_plan import Site, TimedPlan, Timing
from rocm_ep._runtime.tuner.whole_runs import WholeRuns
from rocm_ep._toolchain.source import Progress

_SPLITS = (1, 2, 3, 4, 6, 8, 16)

_log = logging.getLogger("rocm_ep")


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...] = ()
    known: int = 0  # sites that the file covered already
    rejected: tuple[Candidate, ...] = ()  # their results were wrong
    obstacle: str | None = None  # why nothing was kept

    @property
    def changes_plans(self) -> bool:
        return any(finding.record.tiling != DEFAULT for finding in self.findings)


@dataclass
class _Variant:
    subject: Subject
    baseline: TimedPlan  # by the rules alone
    trial: TimedPlan | None = None


class Tuner:
    """For one thread at a time. It keeps its plans, so only the first inputs pay for compiling."""

    def __init__(self, provider: Provider, graph: Graph) -> None:
        self._own_compiled = 0
        self._provider = provider
        options = read_compile_options(provider.options)
        self._target = trusted_target(graph, find_target(provider.target), options, provider.device_id)
        self._untried = subjects(graph, self._target, options)
        self._variants: list[_Variant] = []
        self._seconds_each = int(provider.options["tunable_op_max_tuning_duration_ms"]) / 1e3 or math.inf
        self._judge = Judge(provider, self._target)
        self._whole_runs = WholeRuns(provider)
        self._library = LibraryTrial(self._judge, self._whole_runs, self._seconds_each)

    @property
    def kernels_compiled(self) -> int:
        return self._own_compiled + sum(
            part.kernels_compiled for part in (self._judge, self._whole_runs, self._library)
        )

    def tune(self, inputs: Sequence[Array], progress: Progress | None = None, *, again: bool = False) -> Outcome:
        """Times the sites that the file does not cover, or `again` all, and adds the winners to the file."""
        inputs = revealing(inputs)
        variant, sites = self._variant_for(inputs, progress)
        records = () if again else read_records(self._target.name)
        wanted = [site for site in sites if not _is_covered(site, records)]
        known = len(sites) - len(wanted)
        if not wanted:
            return Outcome(known=known)
        check_writable(self._target.name)
        checked = variant.baseline.checked_outputs(inputs)
        if not all(map(reveals_errors, checked.values())):
            return _thwarted(known, "a GEMM's values are all equal, or not finite, so a wrong one would not show")
        expected = Answers(self._judge, checked)
        if not variant.baseline.check(inputs, expected)[1]:
            return _thwarted(known, "two runs on the same inputs disagree")

        findings, rejected = self._race(variant, wanted, inputs, expected, progress)
        findings = self._whole_runs.confirm(findings, variant.subject, records, inputs, progress)
        outcome, winners = Outcome(tuple(findings), known, tuple(rejected)), [finding.record for finding in findings]
        # Once its splits are fixed, a winner can be another kernel than the one that was tried.
        if (
            outcome.changes_plans
            and not self._timed_plan(variant.subject, progress, winners).check(inputs, expected)[1]
        ):
            return _thwarted(known, "the winners together give other results than the default tilings")
        add_records(self._target.name, winners)
        convolutions = self._library.findings(variant.subject, [*records, *winners], inputs, progress)
        if convolutions:
            add_records(self._target.name, [finding.record for finding in convolutions])
        return replace(outcome, findings=(*findings, *convolutions))

    def _race(
        self,
        variant: _Variant,
        sites: Collection[Site],
        inputs: Sequence[Array],
        expected: Answers,
        progress: Progress | None,
    ) -> tuple[list[Finding], list[Candidate]]:
        trial = variant.trial = variant.trial or self._timed_plan(variant.subject, progress, trial=True)
        accepted: dict[Candidate, list[Array]] = {}
        rejected = []
        for place, tiling in enumerate(catalogue(variant.subject.target)):
            for splits in _SPLITS if isinstance(tiling, Tile) and tiling.may_split else (1,):
                candidate, feeds = Candidate(tiling.name, splits), [*inputs, np.array([place, splits], np.int64)]
                timings, is_right = trial.check(feeds, expected)
                if not is_right:
                    rejected.append(candidate)
                elif any(site in timings and timings[site].tiling == tiling.name for site in sites):
                    accepted[candidate] = feeds
                else:
                    break
        if rejected:
            names = ", ".join(map(str, rejected))
            _log.warning(
                "These tilings disagree with the default on %s, and are not used: %s.", self._target.name, names
            )

        def run(candidate: Candidate) -> dict[Site, Timing]:
            return variant.baseline.time(inputs) if candidate == RULES else trial.time(accepted[candidate])

        return race(sites, list(accepted), run, self._seconds_each), rejected

    def _variant_for(self, inputs: Sequence[Array], progress: Progress | None) -> tuple[_Variant, list[Site]]:
        for variant in self._each_variant(progress):
            try:
                return variant, list(variant.baseline.time(inputs))
            except DeclinedInputsError:
                continue
        raise ProviderError("No compiled variant of the model takes these inputs, so it cannot be tuned for them.")

    def _each_variant(self, progress: Progress | None) -> Iterator[_Variant]:
        yield from self._variants
        for subject in self._untried:
            self._variants.append(_Variant(subject, self._timed_plan(subject, progress)))
            yield self._variants[-1]

    def _timed_plan(
        self, subject: Subject, progress: Progress | None, records: Sequence[Record] = (), *, trial: bool = False
    ) -> TimedPlan:
        plan = TimedPlan(self._provider, subject.observe(records, trial=trial), progress)
        self._own_compiled += plan.kernels_compiled
        return plan


def _is_covered(site: Site, records: Sequence[Record]) -> bool:
    return any(record.product == site.key and site.rows in record.reach for record in records)


def _thwarted(known: int, cause: str) -> Outcome:
    _log.warning("The model is not tuned for these inputs: %s.", cause)
    return Outcome(known=known, obstacle=cause)
