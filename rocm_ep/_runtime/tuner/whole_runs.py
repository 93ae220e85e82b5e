"""Holds a race's winners to the time of whole runs, as a session makes them.

A race times each launch alone. In a run, launches overlap, and a plan that calls the DNN library has no graph.
"""

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from rocm_ep._compiler.tuning_file import DEFAULT, Record
from rocm_ep._graph.model import Array
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._runtime.registry import Executable, Memory, Provider
from rocm_ep._runtime.tuner.race import Finding
from rocm_ep._runtime.tuner.subject import Subject
from rocm_ep._toolchain.source import Progress

_WARM_UP_RUNS = 4  # by which a plan has built its graph
_FEWEST_TIMED_RUNS, _MOST_TIMED_RUNS = 9, 200
_SECONDS = 0.5
_MARGIN = 0.99


class WholeRuns:
    def __init__(self, provider: Provider) -> None:
        self.kernels_compiled = 0
        self._provider = provider

    def confirm(
        self,
        findings: Sequence[Finding],
        subject: Subject,
        records: Sequence[Record],
        inputs: Sequence[Array],
        progress: Progress | None,
    ) -> list[Finding]:
        """The findings if their winners, added to `records`, make runs faster. Else the default wins everywhere."""
        if all(finding.record.tiling == DEFAULT for finding in findings):
            return list(findings)
        executables = []
        for chosen in (records, [*records, *(finding.record for finding in findings)]):
            plan, compiled = subject.draft(chosen).build(progress)
            self.kernels_compiled += compiled
            executables.append(self._provider.load(encode_plan(plan), len(plan.outputs)))
        before, after = self.seconds(executables, inputs, len(plan.outputs))
        return list(findings if after < before * _MARGIN else map(_as_default, findings))

    def seconds(self, executables: Sequence[Executable], inputs: Sequence[Array], output_count: int) -> list[float]:
        """The median of each. They take turns, so that a drifting clock favours none."""
        on_device = [self._provider.to_device(array) if array.dtype.kind == "f" else array for array in inputs]
        times: list[list[float]] = [[] for _ in executables]
        deadline = time.perf_counter() + _SECONDS
        for timed in range(1 - _WARM_UP_RUNS, _MOST_TIMED_RUNS + 1):
            for executable, samples in zip(executables, times, strict=True):
                start = time.perf_counter()
                executable.run_bound(on_device, [Memory.DEVICE] * output_count)
                samples.append(time.perf_counter() - start)
            if timed >= _FEWEST_TIMED_RUNS and time.perf_counter() > deadline:
                break
        return [statistics.median(samples[_WARM_UP_RUNS:]) for samples in times]


def _as_default(finding: Finding) -> Finding:
    record = finding.record
    return replace(finding, record=replace(record, tiling=DEFAULT, splits=1, microseconds=record.default_microseconds))
