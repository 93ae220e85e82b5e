"""rocm-ep zoo"""

import math
import os
import textwrap
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rocm_ep._base.errors import ProviderError
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.devices import EMULATE, ROCM, Device, NoGpuError, choose_device
from rocm_ep._tools.cli.output import log, print_json, print_table, say

if TYPE_CHECKING:
    from rocm_ep import InferenceSession
    from rocm_ep._tools.zoo.catalogue import ZooModel
    from rocm_ep._tools.zoo.survey import SurveyEntry

_DEFAULT_EMULATED = "gfx942"
_A_DAY = 86_400
_FIGURES = ("Nodes", "On the CPU", "Launches", "Compiled later", "Error")
_CHECK_WIDTH = 80


def zoo(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME...]", help="Without any, list them.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Try every model, and print a table.")] = False,
    models: flags.Models = None,
    provider: flags.Provider = None,
    options: flags.Options = None,
    sweep: Annotated[
        int, typer.Option("--sweep", metavar="N", min=0, help="Also run up to N other shapes of each model.")
    ] = 0,
    fallback: Annotated[bool, typer.Option(help="Whether a node may run on the CPU.")] = True,
    jobs: Annotated[int, typer.Option("--jobs", metavar="N", min=1, help="Models to try at once.")] = 1,
    timeout: Annotated[
        int, typer.Option("--timeout", metavar="SECONDS", min=1, max=_A_DAY, help="The limit for a model of the table.")
    ] = 3600,
    outlines: Annotated[
        Path | None,
        typer.Option(
            "--save-outlines",
            metavar="FOLDER",
            file_okay=False,
            help="Run nothing, and write small copies for --models, which run with seeded weights and no network.",
        ),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Try real models, and check them against the CPU.

    Fetches each model and runs it on a real input: on a GPU if there is one, else on the emulated device.
    """
    from rocm_ep._tools.zoo.catalogue import find_model, model_names

    if every and names:
        raise typer.BadParameter("Name models or give --all, not both.")
    chosen = [find_model(name) for name in (model_names() if every else dict.fromkeys(names or ()))]
    if outlines:
        from rocm_ep._tools.zoo.fetch import save_outlined

        if not chosen:
            raise typer.BadParameter("Name the models to save, or give --all.", param_hint="--save-outlines")
        for model in chosen:
            save_outlined(model, models, outlines)
    elif not chosen:
        _list_models(as_json)
    elif len(chosen) == 1 and fallback and not sweep:
        _try_model(chosen[0], models, _gpu_or_emulated(provider, flags.parse_options(options)), as_json)
    else:
        from rocm_ep._tools.zoo.survey import Conditions, survey

        device = _gpu_or_emulated(provider, flags.parse_options(options))
        conditions = Conditions(device.provider, device.options, _precision(device), models, fallback, sweep)
        _report_findings(survey(chosen, conditions, jobs, timeout), device, as_json)


def _list_models(as_json: bool) -> None:
    from rocm_ep._tools.zoo.catalogue import MODEL_FILE, find_model, model_names

    rows = []
    for model in map(find_model, model_names()):
        source = model.files[MODEL_FILE]
        rows.append([model.name, model.summary, source.origin, model.licence])
    columns = ("name", "model", "source", "licence")
    if as_json:
        print_json({"models": [dict(zip(columns, row, strict=True)) for row in rows]})
    else:
        print_table([column.capitalize() for column in columns], rows)


def _try_model(model: "ZooModel", root: Path | None, device: Device, as_json: bool) -> None:
    from rocm_ep._tools.cli.execution import execute
    from rocm_ep._tools.zoo.catalogue import MODEL_FILE
    from rocm_ep._tools.zoo.fetch import fetch
    from rocm_ep._tools.zoo.survey import describe_weights
    from rocm_ep._tools.zoo.trial import ZooTrial

    folder = fetch(model, root)
    sample, weights = model.sample(folder), describe_weights(model, folder)
    log(f"Running {model.name} on {device.target}")
    sessions = []

    def feed(session: "InferenceSession") -> dict[str, Any]:
        sessions.append(session)
        return sample.feeds

    outputs, report = execute(folder / MODEL_FILE, device, feed)
    outcome = ZooTrial(model, folder, sessions[0]).check(sample, list(outputs.values()))
    error, tolerance = outcome.error, model.tolerance[_precision(device)]
    matches = error <= tolerance

    if as_json:
        check = {"error": error if math.isfinite(error) else None, "tolerance": tolerance, "matches": matches}
        print_json({"name": model.name, "weights": weights, "result": outcome.result, **check, **report.as_json()})
    else:
        say(f"Model: {model.summary}\nWeights: {weights}\nDevice: {device}\nResult:")
        for line in outcome.result:
            say(f"  {line}")
        verdict = ("matches" if matches else "DIFFERS from") + ", piece by piece," * bool(model.cuts)
        say(f"Check: {verdict} ONNX Runtime's CPU provider (relative error {error:.1e}, limit {tolerance:.0e})")
        report.print()
    if not matches:
        raise ProviderError(
            f"{model.name} gives wrong outputs on {device.target}. Please report this, with the lines above."
        )


def _report_findings(arriving: Iterable["SurveyEntry"], device: Device, as_json: bool) -> None:
    findings = []
    for finding in arriving:
        findings.append(finding)
        log(f"{finding.name}: {finding.failure or f'matches, relative error {finding.error:.1e}'}")
    findings.sort(key=lambda finding: finding.name)
    if as_json:
        setup = {"provider": device.provider, "target": device.target, "options": device.options}
        print_json({**setup, "models": list(map(asdict, findings))})
    else:
        say(f"Device: {device}")
        print_table(("Name", "Weights", *_FIGURES, "Check"), map(_row, findings), _FIGURES)
    if failed := [finding.name for finding in findings if finding.failure]:
        raise ProviderError(f"These failed on {device.target}, for the reasons above: {', '.join(failed)}.")


def _row(finding: "SurveyEntry") -> list[str]:
    counts = (finding.nodes, finding.nodes_on_cpu, finding.launches, finding.kernels_compiled_later)
    figures = [str(count) if finding.nodes else "" for count in counts]
    error = "" if finding.error is None else f"{finding.error:.1e}"
    check = textwrap.shorten(f"FAILED: {finding.failure}", _CHECK_WIDTH) if finding.failure else "matches"
    return [finding.name, finding.weights, *figures, error, check]


def _precision(device: Device) -> str:
    return "float16" if device.reduced_precision else "float32"


def _gpu_or_emulated(provider: str | None, options: dict[str, str]) -> Device:
    try:
        return choose_device(provider, options)
    except NoGpuError as error:
        log(f"{error}\nUsing the emulated device.")
        os.environ[EMULATE] = _DEFAULT_EMULATED
        return choose_device(ROCM, options)
