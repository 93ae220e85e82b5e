"""rocm-ep tune"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rocm_ep._base.errors import InputError
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.devices import CUDA, ROCM, Device, choose_device
from rocm_ep._tools.cli.output import compile_progress, count_of, print_json, print_table, say

if TYPE_CHECKING:
    from rocm_ep._runtime.tuner.partition import Outcome
    from rocm_ep._runtime.tuner.race import Finding

_SWITCHES = {"tunable_op_enable": "1", "tunable_op_tuning_enable": "1"}


def tune(
    model: flags.Model,
    inputs: flags.Inputs = None,
    shapes: flags.Shapes = None,
    again: Annotated[bool, typer.Option("--again", help="Also time the GEMMs that are tuned already.")] = False,
    provider: flags.Provider = None,
    options: flags.Options = None,
    as_json: flags.Json = False,
) -> None:
    """Find the fastest tilings for a model on this GPU, and keep them for later sessions."""
    from rocm_ep._compiler.tuning_file import path_for

    device = choose_device(provider, flags.parse_options(options))
    if device.provider not in (ROCM, CUDA):
        raise InputError(f"{device.provider} has nothing to tune. Name {ROCM} or {CUDA}.")
    outcomes = _tune(model, device, inputs or (), shapes or (), again)
    if obstacles := [outcome.obstacle for outcome in outcomes if outcome.obstacle]:
        raise InputError(f"The model cannot be tuned on these inputs: {obstacles[0]}. Give real ones with --input.")
    findings = [finding for outcome in outcomes for finding in outcome.findings]
    known = sum(outcome.known for outcome in outcomes)
    if not as_json:
        _print(device, findings, known)
        return
    print_json(
        {
            "provider": device.provider,
            "target": device.target,
            "emulated": device.emulated,
            "file": str(path_for(device.target)),
            "products": [
                asdict(item.record) | {"launches": item.launches, "default_tiling": item.default_tiling}
                for item in findings
            ],
            "already_tuned": known,
            "rejected": list(dict.fromkeys(str(item) for outcome in outcomes for item in outcome.rejected)),
        }
    )


def _tune(model: Path, device: Device, inputs: Sequence[str], shapes: Sequence[str], again: bool) -> list["Outcome"]:
    import rocm_ep
    from rocm_ep._runtime.tuner.executable import Campaign
    from rocm_ep._session.supervision import Supervision
    from rocm_ep._tools.cli.feeds import make_feeds

    campaign = Campaign(again)
    with compile_progress() as progress:
        providers = [(device.provider, {**device.options, **_SWITCHES})]
        session = rocm_ep.InferenceSession(
            model, providers=providers, enable_fallback=0, _supervision=Supervision(progress, campaign)
        )
        session.run(None, make_feeds(session.get_inputs(), inputs, shapes))
    return campaign.outcomes


def _print(device: Device, findings: Sequence["Finding"], known: int) -> None:
    from rocm_ep._compiler.tuning_file import DEFAULT, path_for

    say(f"Device: {device}")
    if findings:
        rows = [
            (
                record.product,
                record.size,
                str(finding.launches),
                *(f"{time:.1f}" for time in (record.default_microseconds, record.microseconds)),
                f"{finding.default_tiling} (the default)" if record.tiling == DEFAULT else record.tiling,
                "" if record.tiling == DEFAULT else str(record.splits),
            )
            for finding in findings
            for record in (finding.record,)
        ]
        columns = ("Product", "Rows", "Launches", "Default us", "Tuned us", "Tiling", "Splits")
        print_table(columns, rows, numeric=(*columns[1:5], "Splits"))
        before = sum(finding.launches * finding.record.default_microseconds for finding in findings)
        after = sum(finding.launches * finding.record.microseconds for finding in findings)
        # A convolution that was also tried in the DNN library has two findings, and the second starts from the first.
        twice = sum(item.launches * item.record.default_microseconds for item in findings if item.record.is_exact)
        before, after = before - twice, max(after - twice, 0)
        say(f"They take {after / 1e3:.3f} ms a run, and took {before / 1e3:.3f} ms. Wrote {path_for(device.target)}")
        if device.emulated:
            say("These are this machine's times to emulate the kernels, and say nothing about a GPU's speed.")
    if known:
        say(f"Tuned already: {count_of(known, 'GEMM')}. --again times them afresh.")
    elif not findings:
        say("No GEMM or convolution of this model runs on the GPU, so there is nothing to tune.")
