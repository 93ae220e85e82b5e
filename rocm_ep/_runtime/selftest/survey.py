"""Tries every probe afresh, for the doctor."""

from dataclasses import dataclass

from rocm_ep._base.targets import Target, scalar_target
from rocm_ep._compiler.cached import tuned_for
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._runtime.selftest.probes import COMPOSITES, Probe, probes_for
from rocm_ep._runtime.selftest.scope import reachable_loops
from rocm_ep._runtime.selftest.trial import try_probes
from rocm_ep._runtime.selftest.verdict import Verdict, remember


@dataclass(frozen=True)
class FamilyResult:
    verdicts: dict[str, Verdict]  # by probe
    has_fallback: bool  # a probe failed, and the family's scalar kernels then passed


def survey(target: Target, options: CompileOptions, device_id: int) -> dict[str, FamilyResult]:
    """By family. Its verdicts replace all the earlier ones. Raises CompileError if nothing compiles."""
    probes, scalar = every_probe(target, options), scalar_target(target)
    verdicts = _try_and_remember(probes, target, device_id)
    # A model waits only for its main loops, so nothing would steer it away from a fault in a composite.
    failed = {probe.family for probe in probes if verdicts[probe.name].fault and probe not in COMPOSITES}
    rescued: set[str] = set()
    if failed and scalar != target:
        others = [probe for probe in every_probe(scalar, options) if probe.family in failed]
        second = _try_and_remember(others, scalar, device_id)
        rescued = failed - {probe.family for probe in others if not second[probe.name].passed}
    return {
        family: FamilyResult({p.name: verdicts[p.name] for p in probes if p.family == family}, family in rescued)
        for family in dict.fromkeys(probe.family for probe in probes)
    }


def every_probe(target: Target, options: CompileOptions) -> list[Probe]:
    tuned = {record.tiling for record in tuned_for(target, options)}
    return [*probes_for(reachable_loops(target, options, tuned), target), *COMPOSITES]


def _try_and_remember(probes: list[Probe], target: Target, device_id: int) -> dict[str, Verdict]:
    verdicts = try_probes(probes, target, device_id)
    remember(target, verdicts, alone=True)
    return verdicts
