"""Runs one case, and judges it."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rocm_ep import backend
from rocm_ep._base.errors import InputError, ModelError, ProviderError
from rocm_ep._runtime.cpu.partition import CpuRunError
from rocm_ep._tools.conformance.cases import ConformanceCase
from rocm_ep._tools.conformance.compare import find_difference
from rocm_ep._tools.conformance.precise import precise_outputs

_MOST_ROUNDING = 1e-6


class Grade(enum.StrEnum):
    """From best to worst."""

    GPU = "gpu"
    RANDOM = "random"
    INEXACT = "inexact"
    FALLBACK = "fallback"
    REFUSED = "refused"
    WRONG = "wrong"
    CRASHED = "crashed"

    def is_worse_than(self, other: "Grade") -> bool:
        return list(Grade).index(self) > list(Grade).index(other)


@dataclass(frozen=True)
class CaseResult:
    name: str
    verdict: Grade
    detail: str = ""


def judge(case: ConformanceCase, provider: str, options: Mapping[str, str]) -> CaseResult:
    """A fault of our own is raised, since it may have left the GPU unusable for this process."""
    try:
        prepared = backend.prepare(case.model, providers=[(provider, dict(options))], enable_fallback=0)
        if provider not in prepared.session.get_providers():
            raise ProviderError(f"{provider} could not be opened.")
        outputs = [prepared.run(inputs) for inputs, _ in case.data]
    except (ModelError, InputError, ProviderError) as error:
        if isinstance(error, ProviderError) and not isinstance(error, CpuRunError):
            raise
        return refused(case, error)
    declined = (item for item in prepared.session.get_placement() if item.provider != provider)
    reasons = "; ".join(dict.fromkeys(f"{item.op_type}: {item.reason}" for item in declined))
    return judge_outputs(case, outputs, reasons)


def refused(case: ConformanceCase, error: Exception) -> CaseResult:
    return CaseResult(case.name, Grade.REFUSED, str(error))


def judge_outputs(case: ConformanceCase, outputs: Sequence[Any], reasons: str) -> CaseResult:
    """`outputs` are for each of the case's sets of data. `reasons` says why any node ran on the CPU."""
    verdict = Grade.RANDOM if case.is_random else Grade.FALLBACK if reasons else Grade.GPU
    detail = reasons
    for actual, (inputs, expected) in zip(outputs, case.data, strict=True):
        if difference := find_difference(actual, expected, case.rtol, case.atol, values=not case.is_random):
            detail = f"Output {difference}" + f" (on the CPU: {reasons})" * bool(reasons)
            if reasons or not _is_nearer_the_truth(case, inputs, actual, expected):
                return CaseResult(case.name, Grade.WRONG, detail)
            verdict = Grade.INEXACT
    return CaseResult(case.name, verdict, detail)


def _is_nearer_the_truth(case: ConformanceCase, inputs: list[Any], actual: Any, expected: list[Any]) -> bool:
    """Whether, at the case's own tolerance, our outputs match a float64 evaluation and its expected ones do not.

    Those must miss it by no more than rounding does, or the evaluator and the case disagree on the meaning.
    """
    precise = precise_outputs(case.model, inputs, expected)
    return (
        precise is not None
        and find_difference(actual, precise, case.rtol, case.atol) is None
        and find_difference(precise, expected, case.rtol, case.atol) is not None
        and find_difference(precise, expected, case.rtol, _MOST_ROUNDING) is None
    )
