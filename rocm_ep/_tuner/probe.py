"""Runs a plan that was drafted for a tuner, and reads its times and its witnesses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rocm_ep._compiler.observed import Observed
from rocm_ep._errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._registry import DeviceArray, Memory, Provider
from rocm_ep._registry.executable import AnyArray
from rocm_ep._registry.timing import timing_launches
from rocm_ep._toolchain.source import Progress
from rocm_ep._tuner.agreement import agrees

_POISON = 0x7F  # in every byte, it makes NaN or a huge value


class Site(NamedTuple):
    """A product at one size. A network's equal layers are one site."""

    product: str
    rows: int


@dataclass(frozen=True)
class Timing:
    tiling: str
    launches: int
    microseconds: float  # of them all


class Probe:
    def __init__(self, provider: Provider, observed: Observed, progress: Progress | None) -> None:
        plan, self.kernels_compiled = observed.draft.build(progress)
        self.witnesses = observed.witnesses
        self._provider, self._output_count = provider, len(plan.outputs)
        self._executable = provider.load(encode_plan(plan), self._output_count)

    def outputs(self, inputs: Sequence[Array]) -> list[Array]:
        return self._executable.run(inputs)

    def time(self, inputs: Sequence[Array]) -> dict[Site, Timing]:
        return self._run(inputs, [Memory.DEVICE] * self._output_count)[0]

    def check(self, inputs: Sequence[Array], expected: Sequence[Array]) -> tuple[dict[Site, Timing], bool]:
        """Also says whether the witnesses agree. They start as poison, so no earlier answer shows through."""
        outputs: list[AnyArray | Memory] = [Memory.DEVICE] * self._output_count
        for position in self.witnesses:
            like = expected[position]
            poison = np.full(like.nbytes, _POISON, np.uint8).view(like.dtype).reshape(like.shape)
            outputs[position] = self._provider.to_device(poison)
        try:
            timings, actual = self._run(inputs, outputs)
        except InputError:  # wrong values became a wrong size or an index out of range
            return {}, False
        return timings, all(agrees(_on_host(actual[position]), expected[position]) for position in self.witnesses)

    def _run(
        self, inputs: Sequence[Array], outputs: Sequence[AnyArray | Memory]
    ) -> tuple[dict[Site, Timing], list[AnyArray]]:
        with timing_launches() as launches:
            results = self._executable.run_bound(inputs, outputs)
        durations: dict[tuple[Site, str], list[float]] = defaultdict(list)
        for launch in launches:
            if launch.label:
                product, rows, tiling = launch.label.split("|")
                durations[Site(product, int(rows)), tiling].append(launch.duration_us)
        timings: dict[Site, Timing] = {}
        for (site, tiling), spans in durations.items():
            # Products that share a site can differ in their batch, and so in the tilings that suit them.
            other = timings.get(site, Timing(tiling, 0, 0))
            name = "+".join(sorted({*other.tiling.split("+"), tiling}))
            timings[site] = Timing(name, other.launches + len(spans), other.microseconds + sum(spans))
        return timings, results


def _on_host(array: AnyArray) -> Array:
    return array.numpy() if isinstance(array, DeviceArray) else array
