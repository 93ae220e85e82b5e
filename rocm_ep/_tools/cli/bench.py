"""rocm-ep bench"""

import functools
import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.devices import CPU, EMULATE, Device, NoGpuError, choose_device
from rocm_ep._tools.cli.output import log, print_json, print_table, say

if TYPE_CHECKING:
    from rocm_ep._tools.bench.benchmark import BenchReport, Exporters
    from rocm_ep._tools.bench.case import BenchCase

_A_DAY = 86_400
_LABEL_COLUMNS = ("Workload", "Batch", "Suite", "Against", "Data")


def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORKLOAD... | MODEL]", help="Workloads, suites, or one ONNX file. Default: all."),
    ] = None,
    batches: Annotated[
        list[str] | None,
        typer.Option("--batch", metavar="N", help="A batch size, changing or decode. Repeatable. Default: their own."),
    ] = None,
    runtimes: Annotated[
        list[str] | None,
        typer.Option("--runtime", metavar="NAME", help="Time only this one, such as rocm-ep or ort-cuda. Repeatable."),
    ] = None,
    inputs: flags.Inputs = None,
    shapes: flags.Shapes = None,
    models: flags.Models = None,
    provider: flags.Provider = None,
    options: flags.Options = None,
    on_slice: Annotated[
        bool, typer.Option("--slice", help="On 16 multiprocessors of an NVIDIA card, with a Radeon's settings.")
    ] = False,
    sweeps: Annotated[
        bool, typer.Option("--sweep", help="Time families of kernels against their floors. The names are families.")
    ] = False,
    cold: Annotated[bool, typer.Option(help="Also time the first result with an empty cache.")] = True,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", metavar="N", min=1, help="Models to prepare at once. Default: as many as fit."),
    ] = None,
    timeout: Annotated[
        int, typer.Option("--timeout", metavar="SECONDS", min=1, max=_A_DAY, help="The limit for each step.")
    ] = 600,
    time_limit: Annotated[
        int | None,
        typer.Option("--time-limit", metavar="SECONDS", min=1, max=_A_DAY, help="Report what is measured by then."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", file_okay=False, help="Write bench.json and bench.svg here."),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Time rocm-ep beside ONNX Runtime and PyTorch.

    Each runs in a process of its own, and gets a time only if its outputs match the CPU's.
    Options apply to rocm-ep alone.
    """
    from rocm_ep._base.isolation import run_isolated
    from rocm_ep._tools.bench.benchmark import Benchmark, BenchSettings
    from rocm_ep._tools.bench.contenders import (
        choose_contenders,
        find_contenders,
        installed_providers,
        slice_contenders,
    )
    from rocm_ep._tools.bench.workloads import read_batches

    names = names or []
    own_model = len(names) == 1 and Path(names[0]).is_file()
    try:
        batches = read_batches(batches or ())
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--batch") from None
    if batches if own_model else inputs or shapes:
        raise typer.BadParameter(
            "--batch is for workloads. --input and --shape are for one ONNX file, which must exist."
        )
    if sweeps and (batches or runtimes or own_model or time_limit):
        raise typer.BadParameter("--sweep times rocm-ep alone. It takes no model, --batch, --runtime or --time-limit.")
    device = _real_device(provider, flags.parse_options(options))
    if output:
        output.mkdir(parents=True, exist_ok=True)
    if sweeps:
        from rocm_ep._tools.cli.sweep import run_sweep

        run_sweep(names, device, output, as_json, on_slice=on_slice)
        return
    exporters: Exporters = {}
    if own_model:
        cases = [_own_case(Path(names[0]), inputs or (), shapes or ())]
    else:
        cases, exporters = _workload_cases(names, batches, models)
    find = slice_contenders if on_slice else find_contenders
    found = find(device.provider, device.options, run_isolated(installed_providers))
    contenders = choose_contenders(found, runtimes or ())
    if not any(contender.data_for(case) for contender in contenders for case in cases):
        raise InputError("There is nothing to time: no chosen runtime can run a chosen workload at these batches.")
    if not any(contender.library == "onnxruntime" for contender in found):
        log("The installed onnxruntime has no provider for this GPU, so it is not timed.")

    settings = BenchSettings(timeout, time_limit or math.inf, jobs, cold)
    report = Benchmark(device.provider, contenders, settings, log).run(cases, exporters)
    _present(report, device, output, as_json, on_slice=on_slice)
    failed = {
        item.workload for items in (report.results, report.starts) for item in items if item.failure and item.ours
    }
    if failed:
        raise ProviderError(f"rocm-ep failed on {', '.join(sorted(failed))}, for the reasons above.")


def _real_device(provider: str | None, options: dict[str, str]) -> Device:
    try:
        device = choose_device(provider, options)
    except NoGpuError as error:
        raise NoGpuError(f"There is nothing to time. {error}") from error
    if device.emulated:
        raise InputError(
            f"Time on the emulated device says nothing about a GPU's speed. Unset {EMULATE}, and use a GPU."
        )
    return device


def _own_case(model: Path, inputs: Sequence[str], shapes: Sequence[str]) -> "BenchCase":
    from rocm_ep import InferenceSession
    from rocm_ep._tools.bench.case import BenchCase
    from rocm_ep._tools.cli.feeds import make_feeds

    feeds = make_feeds(InferenceSession(model, providers=[CPU]).get_inputs(), inputs, shapes)
    return BenchCase(model.name, "", model, [feeds])


def _workload_cases(
    names: Sequence[str], batches: Sequence[str], root: Path | None
) -> tuple[list["BenchCase"], "Exporters"]:
    from rocm_ep._tools.bench.networks import export, require_exporter
    from rocm_ep._tools.bench.workloads import find_workloads
    from rocm_ep._tools.zoo.catalogue import find_model
    from rocm_ep._tools.zoo.fetch import DownloadError, fetch
    from rocm_ep._tools.zoo.outline import fill_outline, outline_path

    cases: list[BenchCase] = []
    exporters = {}
    for workload in find_workloads(names):
        model = workload.model_path(root)
        its_cases = list(workload.cases(model, batches))
        if its_cases and workload.library == "zoo":
            try:
                fetch(find_model(workload.architecture), root)
            except DownloadError as error:
                if workload.name in names:
                    raise
                log(f"{workload.name} is left out. {error}")
                continue
        elif workload.input == "prompt" and outline_path(model).is_file() and not model.is_file():
            exporters[model] = functools.partial(fill_outline, model)
        elif its_cases and not model.is_file():
            try:
                require_exporter(workload)
            except ModuleNotFoundError as error:
                if workload.name in names or error.name != "diffusers":  # the bench extra has not always had it
                    raise
                log(f"{workload.name} is left out. It needs the package diffusers.")
                continue
            exporters[model] = functools.partial(export, workload, model)
        cases += its_cases
    return cases, exporters


def _present(report: "BenchReport", device: Device, folder: Path | None, as_json: bool, *, on_slice: bool) -> None:
    from rocm_ep._tools.bench.chart import draw_chart
    from rocm_ep._tools.bench.results import geometric_means
    from rocm_ep._tools.bench.tables import make_notes, make_tables

    means = geometric_means(report.results)
    hardware = f"{report.card.name} ({device.target})" if report.card else device.target
    hardware = "a slice of " * on_slice + hardware
    setup = {"provider": device.provider, "target": device.target, "options": device.options, "slice": on_slice}
    figures = {**setup, **asdict(report), "geometric_means": list(map(asdict, means))}
    if folder:
        (folder / "bench.json").write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
        (folder / "bench.svg").write_text(draw_chart(report.results, hardware), encoding="utf-8")
    if as_json:
        print_json(figures)
        return
    say(f"Device: {device.provider} on {hardware}")
    for table in make_tables(report, means):
        say(f"\n{table.title}")
        print_table(table.columns, table.rows, [name for name in table.columns if name not in _LABEL_COLUMNS])
    if notes := list(make_notes(report)):
        say("\n" + "\n".join(notes))
