"""rocm-ep bench"""

import functools
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rocm_ep._cli import flags
from rocm_ep._cli.devices import CPU, EMULATE, NoGpuError, choose_device
from rocm_ep._cli.output import log, print_json, print_table, say
from rocm_ep._errors import InputError, ProviderError

if TYPE_CHECKING:
    from rocm_ep._bench.comparison import Mean, Result
    from rocm_ep._bench.preparation import Exporters
    from rocm_ep._bench.timing import Case

_NUMERIC = ("Median ms", "p10 to p90", "Ratio", "First result s", "Error")
_LONGEST_TIMEOUT = 86_400


def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORKLOAD... | MODEL]", help="Workloads, or one ONNX file. Default: every workload."),
    ] = None,
    batches: Annotated[
        list[int] | None,
        typer.Option("--batch", metavar="N", min=1, help="The workloads' batch size. Repeatable. Default: their own."),
    ] = None,
    inputs: flags.Inputs = None,
    shapes: flags.Shapes = None,
    models: flags.Models = None,
    provider: flags.Provider = None,
    options: flags.Options = None,
    timeout: Annotated[
        int,
        typer.Option(
            "--timeout",
            metavar="SECONDS",
            min=1,
            max=_LONGEST_TIMEOUT,
            help="The limit for each export, check and row.",
        ),
    ] = 600,
    as_json: flags.Json = False,
) -> None:
    """Time rocm-ep beside ONNX Runtime's providers.

    Each runs in a process of its own, and gets a time only if its outputs match the CPU's.
    Options apply to rocm-ep alone: the peers run at their defaults.
    """
    from rocm_ep._bench.comparison import compare, find_peers, geometric_means
    from rocm_ep._bench.preparation import prepare
    from rocm_ep._bench.timing import Contender

    names = names or []
    own_model = len(names) == 1 and Path(names[0]).is_file()
    if batches if own_model else inputs or shapes:
        raise typer.BadParameter(
            "--batch is for workloads. --input and --shape are for one ONNX file, which must exist."
        )
    try:
        device = choose_device(provider, flags.parse_options(options))
    except NoGpuError as error:
        raise NoGpuError(f"There is nothing to time. {error}") from error
    if device.emulated:
        raise InputError(
            f"Time on the emulated device says nothing about a GPU's speed. Unset {EMULATE}, and use a GPU."
        )

    exporters: Exporters = {}
    if own_model:
        cases = [_own_case(Path(names[0]), inputs or (), shapes or ())]
    else:
        cases, exporters = _workload_cases(names, batches or (), models)
    ours = Contender(device.provider, ours=True, options=device.options)
    peers = find_peers(device.provider)
    if not peers:
        log("The installed onnxruntime has no provider for this GPU, so rocm-ep is timed alone.")
    results = []
    for prepared in prepare(cases, exporters, ours, timeout, log):
        for result in compare(prepared, ours, peers, timeout):
            _log_result(result)
            results.append(result)
    means = geometric_means(results)

    if as_json:
        setup = {"provider": device.provider, "target": device.target, "options": device.options}
        print_json({**setup, "results": list(map(asdict, results)), "geometric_means": list(map(asdict, means))})
    else:
        say(f"Device: {device}")
        _print_results(results, means)
    if failed := [_title(result) for result in results if result.failure and result.runtime == ours.name]:
        raise ProviderError(f"These failed, for the reasons above: {'; '.join(failed)}.")


def _own_case(model: Path, inputs: Sequence[str], shapes: Sequence[str]) -> "Case":
    from rocm_ep import InferenceSession
    from rocm_ep._bench.timing import Case
    from rocm_ep._cli.feeds import make_feeds

    feeds = make_feeds(InferenceSession(model, providers=[CPU]).get_inputs(), inputs, shapes)
    return Case(model.name, "", model, [feeds])


def _workload_cases(
    names: Sequence[str], batches: Sequence[int], root: Path | None
) -> tuple[list["Case"], "Exporters"]:
    from rocm_ep._bench.export import export, model_path, require_exporter
    from rocm_ep._bench.workloads import find_workload, workload_names

    cases: list[Case] = []
    exporters = {}
    for workload in map(find_workload, dict.fromkeys(names) or workload_names()):
        model = model_path(workload, root)
        cases += workload.cases(model, batches)
        if not model.is_file():
            require_exporter(workload)
            exporters[model] = functools.partial(export, workload, model)
    return cases, exporters


def _title(result: "Result") -> str:
    return ", ".join(filter(None, (result.workload, result.batch and f"batch {result.batch}", result.runtime)))


def _log_result(result: "Result") -> None:
    figures = result.failure or f"{result.median_ms:.3f} ms, first result after {result.first_result_s:.2f} s"
    log(f"{_title(result)}: {figures}")


def _print_results(results: Sequence["Result"], means: Sequence["Mean"]) -> None:
    print_table(("Workload", "Batch", "Runtime", *_NUMERIC, "Notes"), map(_row, results), _NUMERIC)
    if means:
        say("Ratio is the peer's median over rocm-ep's: above 1, rocm-ep is faster.")
    for mean in means:
        scope = f"{mean.runtime}, batch {mean.batch}" if mean.batch else mean.runtime
        say(f"Geometric mean against {scope}: {mean.ratio:.2f}x over {mean.workloads}")
    for result in results:
        if result.failure:
            say(f"{_title(result)}: {result.failure}")


def _row(result: "Result") -> list[str]:
    labels = {
        "launches": "launches",
        "kernels_compiled": "kernels compiled while timed",
        "nodes_on_cpu": "nodes on the CPU",
    }
    notes = ", ".join(f"{result.details[key]} {label}" for key, label in labels.items() if result.details.get(key))
    figures = ["failed", "", "", ""]
    if not result.failure:
        figures = [
            f"{result.median_ms:.3f}",
            f"{result.p10_ms:.3f} to {result.p90_ms:.3f}",
            f"{result.ratio:.2f}x" if result.ratio else "",
            f"{result.first_result_s:.2f}",
        ]
    error = "" if result.error is None else f"{result.error:.1e}"
    return [result.workload, result.batch, result.runtime, *figures, error, notes]
