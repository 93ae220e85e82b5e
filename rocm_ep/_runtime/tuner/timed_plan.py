"""Runs a plan that was drafted for a tuner, and reads its times and its checked outputs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rocm_ep._base.errors import InputError
from rocm_ep._compiler.pipeline import Draft
from rocm_ep._graph.model import Array
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._runtime.registry import DeviceArray, Memory, Provider
from rocm_ep._runtime.registry.timing import TimedLaunch
from rocm_ep._runtime.tuner.agreement import Answers
from rocm_ep._toolchain.source import Progress


class Site(NamedTuple):
    """A GEMM at one size. A network's equal layers are one site."""

    key: str
    rows: int


@dataclass(frozen=True)
class Timing:
    tiling: str
    launches: int
    microseconds: float  # of them all


class TimedPlan:
    def __init__(self, provider: Provider, draft: Draft, progress: Progress | None) -> None:
        plan, self.kernels_compiled = draft.build(progress)
        self._checked, self._output_count = draft.variants[0].checked_outputs, len(plan.outputs)
        self._executable = provider.load(encode_plan(plan), self._output_count)

    def checked_outputs(self, inputs: Sequence[Array]) -> dict[int, Array]:
        outputs = self._executable.run(inputs)
        return {position: outputs[position] for position in self._checked}

    def time(self, inputs: Sequence[Array]) -> dict[Site, Timing]:
        return self._run(inputs, [Memory.DEVICE] * self._output_count)

    def check(self, inputs: Sequence[Array], answers: Answers) -> tuple[dict[Site, Timing], bool]:
        """Also says whether the checked outputs agree."""
        outputs = answers.blank_outputs(self._output_count)
        try:
            timings = self._run(inputs, outputs)
        except InputError:  # wrong values became a wrong size or an index out of range
            return {}, False
        return timings, answers.match(outputs)

    def _run(self, inputs: Sequence[Array], outputs: Sequence[DeviceArray | Memory]) -> dict[Site, Timing]:
        launches: list[TimedLaunch] = []
        self._executable.run_bound(inputs, outputs, timed=launches)
        durations: dict[tuple[Site, str], list[float]] = defaultdict(list)
        for launch in launches:
            if launch.label:
                key, rows, tiling = launch.label.split("|")
                durations[Site(key, int(rows)), tiling].append(launch.duration_us)
        timings: dict[Site, Timing] = {}
        for (site, tiling), spans in durations.items():
            # GEMMs that share a site can differ in their batch, and so in the tilings that suit them.
            other = timings.get(site, Timing(tiling, 0, 0))
            name = "+".join(sorted({*other.tiling.split("+"), tiling}))
            timings[site] = Timing(name, other.launches + len(spans), other.microseconds + sum(spans))
        return timings
