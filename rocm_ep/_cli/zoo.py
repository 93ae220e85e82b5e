"""rocm-ep zoo"""

import math
import os
from pathlib import Path
from typing import Annotated

import typer

from rocm_ep._cli import flags
from rocm_ep._cli.devices import CPU, EMULATE, ROCM, Device, NoGpuError, choose_device
from rocm_ep._cli.output import log, print_json, print_table, say
from rocm_ep._errors import ProviderError

_DEFAULT_EMULATED = "gfx942"


def zoo(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The model. Without one, list them.")] = None,
    models: flags.Models = None,
    provider: flags.Provider = None,
    options: flags.Options = None,
    as_json: flags.Json = False,
) -> None:
    """Try a real model, and check it against the CPU.

    Fetches the model and runs it on a real input: on a GPU if there is one, else on the emulated device.
    """
    if name is None:
        _list_models(as_json)
    else:
        _try_model(name, models, provider, flags.parse_options(options), as_json)


def _list_models(as_json: bool) -> None:
    from rocm_ep._zoo.catalogue import MODEL_FILE, find_model, model_names

    rows = []
    for model in map(find_model, model_names()):
        source = model.files[MODEL_FILE]
        rows.append([model.name, model.summary, source.hub or source.wheel, model.licence])
    columns = ("name", "model", "source", "licence")
    if as_json:
        print_json({"models": [dict(zip(columns, row, strict=True)) for row in rows]})
    else:
        print_table([column.capitalize() for column in columns], rows)


def _try_model(name: str, root: Path | None, provider: str | None, options: dict[str, str], as_json: bool) -> None:
    from rocm_ep import InferenceSession
    from rocm_ep._bench.accuracy import relative_error
    from rocm_ep._cli.execution import execute
    from rocm_ep._zoo.catalogue import MODEL_FILE, find_model
    from rocm_ep._zoo.fetch import fetch

    model = find_model(name)
    device = _gpu_or_emulated(provider, options)
    folder = fetch(model, root)
    sample = model.sample(folder)
    log(f"Running {name} on {device.target}")
    named_outputs, report = execute(folder / MODEL_FILE, device, lambda _: sample.feeds)
    outputs = list(named_outputs.values())
    error = relative_error(outputs, InferenceSession(folder / MODEL_FILE, providers=[CPU]).run(None, sample.feeds))
    tolerance = model.tolerance["float16" if device.reduced_precision else "float32"]
    matches = error <= tolerance
    result = sample.describe(outputs) if math.isfinite(error) else []

    if as_json:
        check = {"error": error if math.isfinite(error) else None, "tolerance": tolerance, "matches": matches}
        print_json({"name": name, "result": result, **check, **report.as_json()})
    else:
        say(f"Model: {model.summary}\nDevice: {device}\nResult:")
        for line in result:
            say(f"  {line}")
        verdict = "matches" if matches else "DIFFERS from"
        say(f"Check: {verdict} ONNX Runtime's CPU provider (relative error {error:.1e}, limit {tolerance:.0e})")
        report.print()
    if not matches:
        raise ProviderError(f"{name} gives wrong outputs on {device.target}. Please report this, with the lines above.")


def _gpu_or_emulated(provider: str | None, options: dict[str, str]) -> Device:
    try:
        return choose_device(provider, options)
    except NoGpuError as error:
        log(f"{error}\nUsing the emulated device.")
        os.environ[EMULATE] = _DEFAULT_EMULATED
        return choose_device(ROCM, options)
