"""rocm-ep run"""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from rocm_ep._base.errors import InputError
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.devices import CPU, NoGpuError, choose_device
from rocm_ep._tools.cli.output import print_json, print_table, say

_STATISTICS = ("min", "mean", "max")


def run(
    model: flags.Model,
    inputs: flags.Inputs = None,
    shapes: flags.Shapes = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="Save the outputs, by name, as .npz."),
    ] = None,
    provider: flags.Provider = None,
    options: flags.Options = None,
    as_json: flags.Json = False,
) -> None:
    """Run a model, and summarise its outputs."""
    from rocm_ep._tools.cli.execution import execute
    from rocm_ep._tools.cli.feeds import make_feeds

    flags.check_output_file(output, model)
    try:
        device = choose_device(provider, flags.parse_options(options))
    except NoGpuError as error:
        raise NoGpuError(f"{error} To run on the CPU, pass --provider {CPU}.") from error
    outputs, report = execute(
        model, device, lambda session: make_feeds(session.get_inputs(), inputs or (), shapes or ())
    )
    if output:
        _save(outputs, output)
    summaries = [{"name": name, **_summarise(value)} for name, value in outputs.items()]
    if as_json:
        print_json({"outputs": summaries, **report.as_json()})
        return
    say(f"Device: {device}")
    columns = ("name", "type", "shape", *_STATISTICS, "not_finite")
    rows = [[_format(summary.get(column)) for column in columns] for summary in summaries]
    print_table(("Output", "Type", "Shape", "Min", "Mean", "Max", "NaN or inf"), rows)
    report.print()


def _summarise(value: Any) -> dict[str, Any]:
    """The statistics cover the finite elements."""
    import numpy as np

    if not isinstance(value, np.ndarray):
        return {"type": type(value).__name__}
    summary: dict[str, Any] = {"type": str(value.dtype), "shape": list(value.shape)}
    if value.dtype.kind not in "OSUc":
        numbers = value if value.dtype.kind in "iu" else value.astype(np.float64)
        finite = numbers[np.isfinite(numbers)]
        summary["not_finite"] = value.size - finite.size
        if finite.size:
            summary |= {"min": finite.min().item(), "mean": (finite / finite.size).sum().item()}
            summary["max"] = finite.max().item()
    return summary


def _format(cell: object) -> str:
    return "" if cell is None else f"{cell:.5g}" if isinstance(cell, float) else str(cell)


def _save(outputs: Mapping[str, Any], path: Path) -> None:
    """Not through numpy.savez, which takes an output called `file` for its own argument."""
    import numpy as np

    for name, value in outputs.items():
        if not isinstance(value, np.ndarray):
            raise InputError(f"The output {name!r} is not a tensor, so .npz cannot hold it. Leave out --output.")
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, value.astype(str) if value.dtype == object else value, allow_pickle=False)
