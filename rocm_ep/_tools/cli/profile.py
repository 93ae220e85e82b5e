"""rocm-ep profile"""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rocm_ep._base.errors import InputError
from rocm_ep._runtime.profile.summary import Summary, summarise
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.devices import Device, choose_device
from rocm_ep._tools.cli.output import compile_progress, count_of, log, print_json, print_table, say

_RUNS, _WARM_UP_RUNS = 20, 1
_NODES_SHOWN = 2


def profile(
    model: flags.Model,
    inputs: flags.Inputs = None,
    shapes: flags.Shapes = None,
    runs: Annotated[
        int | None,
        typer.Option("--runs", metavar="N", min=1, help=f"Time this many runs. Default: {_RUNS}, or 1 if emulated."),
    ] = None,
    top: Annotated[
        int, typer.Option("--top", metavar="N", min=0, help="Show the N slowest kernels. 0 shows all.")
    ] = 20,
    trace: Annotated[
        Path | None, typer.Option("--trace", metavar="FILE", dir_okay=False, help="Write a Chrome trace.")
    ] = None,
    provider: flags.Provider = None,
    options: flags.Options = None,
    as_json: flags.Json = False,
) -> None:
    """Time each kernel, and trace it to the model's nodes."""
    device = choose_device(provider, flags.parse_options(options))
    flags.check_output_file(trace, model)
    runs = runs or (1 if device.emulated else _RUNS)
    with tempfile.TemporaryDirectory(prefix="rocm-ep-") as folder:
        recorded = _record(model, device, inputs or (), shapes or (), _WARM_UP_RUNS + runs, Path(folder))
        events = json.loads(recorded.read_text())
        if sum(event["cat"] == "Session" for event in events) <= _WARM_UP_RUNS:
            raise InputError("One run has more launches than a profile holds. Use smaller inputs.")
        if trace:
            shutil.copyfile(recorded, trace)
            log(f"Wrote {trace}")
    summary = summarise(events, _WARM_UP_RUNS)
    if as_json:
        print_json(
            {"provider": device.provider, "target": device.target, "emulated": device.emulated} | asdict(summary)
        )
    else:
        _print(summary, device, top or len(summary.rows))


def _record(model: Path, device: Device, inputs: Sequence[str], shapes: Sequence[str], runs: int, folder: Path) -> Path:
    import rocm_ep
    from rocm_ep._session.supervision import Supervision
    from rocm_ep._tools.cli.feeds import make_feeds

    settings = rocm_ep.SessionOptions()
    settings.enable_profiling, settings.profile_file_prefix = True, str(folder / "profile")
    with compile_progress() as progress:
        providers = [(device.provider, dict(device.options))]
        session = rocm_ep.InferenceSession(
            model, settings, providers=providers, enable_fallback=0, _supervision=Supervision(progress)
        )
        try:
            feeds = make_feeds(session.get_inputs(), inputs, shapes)
            for _ in range(runs):
                session.run(None, feeds)
        finally:
            path = session.end_profiling()
    return Path(path)


def _print(summary: Summary, device: Device, top: int) -> None:
    total = sum(row.microseconds for row in summary.rows)
    say(f"Device: {device}")
    rows = []
    for row in summary.rows[:top]:
        more = len(row.nodes) - _NODES_SHOWN
        nodes = ", ".join(row.nodes[:_NODES_SHOWN]) + f" and {more} more" * (more > 0)
        nodes += f" in {', '.join(row.subgraphs)}" * bool(row.subgraphs)
        share = f"{row.microseconds / (total or 1):.1%}"
        rows.append((f"{row.microseconds:.1f}", share, str(row.launches), row.kernel, row.operators, nodes))
    columns = ("Microseconds", "Share", "Launches", "Kernel", "Operators", "Nodes")
    print_table(columns, rows, numeric=columns[:3])
    if rest := summary.rows[top:]:
        say(f"and {len(rest)} more, which take {sum(row.microseconds for row in rest):.1f} microseconds")
    whole = f"A whole run takes {summary.run_microseconds / 1e3:.3f} ms while it is profiled"
    say(f"The rows take {total / 1e3:.3f} ms. {whole} (medians of {count_of(summary.runs, 'run')}).")
    if device.emulated:
        say("These are this machine's times to emulate the kernels, and say nothing about a GPU's speed.")
