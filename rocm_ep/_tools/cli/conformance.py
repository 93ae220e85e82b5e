"""rocm-ep conformance"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.devices import CUDA, choose_device
from rocm_ep._tools.cli.output import log, print_json, print_table, say

if TYPE_CHECKING:
    from rocm_ep._tools.conformance.cases import ConformanceCase
    from rocm_ep._tools.conformance.verdicts import CaseResult

_TITLES = {
    "gpu": "Passed on the GPU",
    "random": "Random, so only types and shapes compared",
    "inexact": "Matched float64, where the case itself does not",
    "fallback": "Passed by fallback",
    "refused": "Refused",
    "wrong": "Wrong",
    "crashed": "Crashed or hung",
}
_FAILURES = ("wrong", "crashed")
_DETAIL_CHARACTERS = 240
_PROGRESS_EVERY = 100


def conformance(
    patterns: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATTERN]...", help="Only cases whose name contains one of these regular expressions."),
    ] = None,
    operators: Annotated[
        list[str] | None, typer.Option("--operator", metavar="NAME", help="Only cases with this operator. Repeatable.")
    ] = None,
    provider: flags.Provider = None,
    options: flags.Options = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many processes. Default: one for each core.")
    ] = None,
    timeout: Annotated[int, typer.Option(min=1, max=86400, metavar="SECONDS", help="The limit for one case.")] = 120,
    plugin: Annotated[
        bool, typer.Option("--plugin", help="Run them through stock onnxruntime and the plugin.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Run ONNX's own operator tests.

    Sorts the node cases of the installed onnx into passed on the GPU, passed by fallback, refused and wrong.
    """
    import onnx

    from rocm_ep._tools.conformance.plugin import judge_through_plugin
    from rocm_ep._tools.conformance.suite import run_cases
    from rocm_ep._tools.conformance.verdicts import judge

    expressions = [_compile(pattern) for pattern in patterns or ()]
    device = choose_device(provider, flags.parse_options(options))
    cases = _select(expressions, operators or ())
    # The cases' tolerances are those of true float32.
    settings = {"use_tf32": "0"} if device.provider == CUDA else {}
    log(f"Running {len(cases)} cases on {device.target}")
    results = run_cases(
        cases,
        device.provider,
        settings | dict(device.options),
        jobs=jobs,
        timeout=timeout,
        progress=_show_progress,
        judge=judge_through_plugin if plugin else judge,
    )

    counts = _count(results)
    numpy_counts = _count([result for case, result in zip(cases, results, strict=True) if case.has_numpy_types])
    if as_json:
        where = {"provider": device.provider, "target": device.target, "onnx": onnx.__version__}
        print_json({**where, "counts": counts, "numpy_counts": numpy_counts, "cases": list(map(asdict, results))})
    else:
        _list_exceptions(results)
        say(f"{len(cases)} cases of onnx {onnx.__version__}, with {device}")
        columns = ("Verdict", "All", "Of NumPy's types")
        rows = [(title, str(counts[verdict]), str(numpy_counts[verdict])) for verdict, title in _TITLES.items()]
        print_table(columns, rows, numeric=columns[1:])
    if failed := sum(counts[verdict] for verdict in _FAILURES):
        raise ProviderError(f"{failed} of the cases were wrong or crashed on {device.target}. Please report them.")


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise typer.BadParameter(f"{pattern!r} is not a regular expression: {error}.", param_hint="PATTERN") from None


def _select(expressions: Sequence[re.Pattern[str]], operators: Sequence[str]) -> list["ConformanceCase"]:
    from rocm_ep._tools.conformance.cases import load_cases

    cases = load_cases()
    if unknown := set(operators).difference(*(case.operators for case in cases)):
        raise InputError(f"No case has the operator {min(unknown)!r}. Spell it as ONNX does, such as ReduceSum.")
    selected = [
        case
        for case in cases
        if (not expressions or any(expression.search(case.name) for expression in expressions))
        and (not operators or not case.operators.isdisjoint(operators))
    ]
    if not selected:
        raise InputError("No case matches. Their names are like test_reduce_sum_keepdims_example.")
    return selected


def _show_progress(done: int, total: int) -> None:
    if done % _PROGRESS_EVERY == 0:
        log(f"{done} of {total}")


def _count(results: Sequence["CaseResult"]) -> dict[str, int]:
    counts = Counter[str](result.verdict for result in results)
    return {verdict: counts[verdict] for verdict in _TITLES}


def _list_exceptions(results: Sequence["CaseResult"]) -> None:
    for verdict, title in _TITLES.items():
        if verdict != "gpu" and (found := [result for result in results if result.verdict == verdict]):
            say(f"{title}:")
            for result in found:
                say(f"  {result.name}  {' '.join(result.detail.split())[:_DETAIL_CHARACTERS]}".rstrip())
            say()
