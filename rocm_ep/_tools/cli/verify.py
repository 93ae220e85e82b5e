"""rocm-ep verify"""

import itertools
import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rocm_ep._base.errors import InputError
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.devices import CPU, Device, choose_device
from rocm_ep._tools.cli.output import count_of, log, print_json, print_table, say

if TYPE_CHECKING:
    from rocm_ep._graph.loaded import Model
    from rocm_ep._tools.verify.verification import Comparison, Divergence

_NODES_SHOWN = 12


def verify(
    model: flags.Model,
    inputs: flags.Inputs = None,
    shapes: flags.Shapes = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="A new folder for the nodes that differ."),
    ] = None,
    each_node: Annotated[
        bool, typer.Option("--each-node", help="Judge each node on the CPU's inputs, and not the model's outputs.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option("--tolerance", metavar="ERROR", min=0, help="The relative L2 error allowed.")
    ] = None,
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="SECONDS", min=1, max=1e6, help="A longer run counts as a hang.")
    ] = 600,
    provider: flags.Provider = None,
    options: flags.Options = None,
    as_json: flags.Json = False,
) -> None:
    """Compare a model with the CPU. If it differs, find the first node that does, and write it out."""
    if tolerance is not None and not math.isfinite(tolerance):
        raise typer.BadParameter("It must be a finite number.", param_hint="--tolerance")
    if provider == CPU:
        raise InputError(f"{CPU} is what verify compares with. Leave out --provider.")
    if output and output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} exists already. Give --output a new folder.")
    from rocm_ep._base.isolation import Worker
    from rocm_ep._tools.cli.models import load_source
    from rocm_ep._tools.verify.device import DeviceUnderTest
    from rocm_ep._tools.verify.verification import Verification, default_tolerance

    source, compiled_with = load_source(model)
    device = choose_device(provider, compiled_with | flags.parse_options(options))
    feeds = _checked_feeds(source, inputs or [], shapes or [])
    if tolerance is None:
        tolerance = default_tolerance(source.typed, reduced_precision=device.reduced_precision)
    graph = source.with_inputs(feeds.keys()).typed if feeds.keys() & source.overridable else source.typed
    with Worker(quiet=True) as worker:
        tested = DeviceUnderTest(device.provider, device.options, timeout, worker)
        verification = Verification(graph, feeds, tested, tolerance, log)
        log(f"Running {model} on the CPU and on {device.target}")
        whole = verification.compare_model(model)
        for warning in whole.attempt.warnings:
            log(f"warning: {warning}")
        divergence = verification.compare_each_node() if each_node else None
        judged_wrong = bool(whole.attempt.failure) if each_node else whole.worst > tolerance
        if judged_wrong and not divergence:
            divergence = verification.find_divergence()

    found = _write_out(divergence, output or _new_folder(model), device) if divergence else None
    agrees = not judged_wrong and not divergence
    if as_json:
        report = {"provider": device.provider, "target": device.target, "emulated": device.emulated, "agrees": agrees}
        report |= {"tolerance": tolerance, "nodes_on_device": whole.attempt.nodes_on_device}
        print_json({**report, **_describe(whole), "divergence": found})
    else:
        _print_outputs(whole, device, tolerance)
        _print_verdict(whole, found, agrees=agrees, each_node=each_node)
    raise typer.Exit(int(not agrees))


def _checked_feeds(source: "Model", inputs: list[str], shapes: list[str]) -> dict[str, Any]:
    from rocm_ep._session.signature import Signature, node_args
    from rocm_ep._tools.cli.feeds import make_feeds

    declared = source.declared
    types = [{name: declared.types[name] for name in names} for names in (declared.inputs, source.overridable)]
    feeds = make_feeds(node_args(list(types[0].items())), inputs, shapes)
    return Signature(types[0], types[1], ()).check_feeds(feeds, ())


def _new_folder(model: Path) -> Path:
    names = (f"{model.stem}-divergence{f'-{number}' * (number > 1)}" for number in itertools.count(1))
    return next(Path(name) for name in names if not Path(name).exists())


def _describe(comparison: "Comparison") -> dict[str, Any]:
    """JSON has no infinity."""
    errors = {name: error if math.isfinite(error) else None for name, error in comparison.errors.items()}
    return {"errors": errors, "failure": comparison.attempt.failure}


def _write_out(divergence: "Divergence", folder: Path, device: Device) -> dict[str, Any]:
    from rocm_ep._graph.labels import name_node
    from rocm_ep._runtime.partition.exclusions import NODES_OPTION, OP_TYPES_OPTION, read_list, write_list
    from rocm_ep._tools.verify.case_files import DATA_FOLDER, MODEL_FILE, write_case

    write_case(divergence.case, folder)
    nodes = [{"name": str(name_node(node)), "op_type": node.op_type} for node in divergence.nodes]
    kept = {key: value for key, value in device.options.items() if key not in (NODES_OPTION, OP_TYPES_OPTION)}
    command = ["rocm-ep", "verify", str(folder / MODEL_FILE)]
    command += ["--input", str(folder / DATA_FOLDER)] * bool(divergence.case.feeds)
    command += (word for key, value in kept.items() for word in ("--option", f"{key}={value}"))
    excluded = sorted(read_list(NODES_OPTION, device.options.get(NODES_OPTION, "")))
    way_round = f"{NODES_OPTION}={write_list([*excluded, *(node['name'] for node in nodes)])}"
    found = {"nodes": nodes, **_describe(divergence.comparison), "folder": str(folder)}
    return found | {"reproduce": shlex.join(command), "way_round": way_round}


def _format_error(error: float | None) -> str:
    return f"{error:.2g}" if error is not None and math.isfinite(error) else "unbounded (a shape, a NaN or a zero)"


def _print_outputs(whole: "Comparison", device: Device, tolerance: float) -> None:
    say(f"Device: {device}")
    if whole.attempt.failure:
        say(f"The run failed. {whole.attempt.failure}")
        return
    rows = [(name, _format_error(error), "differs" * (error > tolerance)) for name, error in whole.errors.items()]
    print_table(("Output", f"Relative L2 error, of {tolerance:g} allowed", ""), rows)


def _print_verdict(whole: "Comparison", found: dict[str, Any] | None, *, agrees: bool, each_node: bool) -> None:
    if agrees:
        on_device = count_of(whole.attempt.nodes_on_device, "node")
        say(f"{'Each node' if each_node else 'The model'} agrees with the CPU. The device ran {on_device}.")
        return
    if found is None:
        say("The same nodes agreed in a second run. That points to a race, or to a compiled model's own plan.")
        return
    *others, last = (f"{node['op_type']} {node['name']!r}" for node in found["nodes"])
    errors = found["errors"].values()
    effect = found["failure"] or f"Its error is {_format_error(None if None in errors else max(errors))}."
    say(f"The first node that differs is {last}. {effect}")
    if len(others) >= _NODES_SHOWN:
        say(f"It takes the {len(others)} nodes before it, so rounding may be adding up. --each-node tells.")
    elif others:
        say(f"It differs only together with {', '.join(others)}.")
    say(f"Wrote {count_of(len(others) + 1, 'node')}, with inputs and outputs, to {found['folder']}. To see it again:")
    say(f"  {found['reproduce']}")
    if len(others) < _NODES_SHOWN:
        say(f"To work round it, set a provider option:\n  --option {shlex.quote(found['way_round'])}")
