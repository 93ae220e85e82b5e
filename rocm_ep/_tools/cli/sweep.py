"""rocm-ep bench --sweep"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rocm_ep._base.errors import ProviderError
from rocm_ep._runtime.registry import open_provider
from rocm_ep._tools.bench.contenders import slice_contenders
from rocm_ep._tools.bench.slices import slice_stream
from rocm_ep._tools.bench.sweep import CLIFF, SweepRow, find_families, measure_limits, sweep
from rocm_ep._tools.cli.devices import Device
from rocm_ep._tools.cli.output import log, print_json, print_table, say

_COLUMNS = ("Family", "Problem", "Microseconds", "Floor", "Ratio", "Launches")


def run_sweep(names: Sequence[str], device: Device, folder: Path | None, as_json: bool, *, on_slice: bool) -> None:
    families, options, stream = find_families(names), dict(device.options), 0
    if on_slice:
        (ours,) = slice_contenders(device.provider, options, ())
        options, stream = dict(ours.options), slice_stream(ours.device_id)
    provider = open_provider(device.provider, options)
    limits, rows = measure_limits(provider, stream), []
    for row in sweep(provider, families, limits, stream):
        rows.append(row)
        log(f"{row.family}, {row.name}: {row.failure or f'{row.ratio:.1f} times its floor'}")

    figures = {"target": device.target, "slice": on_slice, **asdict(limits), "rows": list(map(asdict, rows))}
    if folder:
        (folder / "sweep.json").write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    timed = [row for row in rows if not row.failure]
    if as_json:
        print_json(figures)
    else:
        say(f"Device: {device}{', a slice' * on_slice}")
        print_table(_COLUMNS, map(_cells, timed), _COLUMNS[2:])
        say(f"{sum(row.ratio > CLIFF for row in timed)} of {len(timed)} take over {CLIFF} times their floor.")
    if failed := [f"{row.family}, {row.name}" for row in rows if row.failure]:
        raise ProviderError(f"rocm-ep failed on {'; '.join(failed)}, for the reasons above.")


def _cells(row: SweepRow) -> Sequence[str]:
    figures = (f"{figure:.1f}" for figure in (row.microseconds, row.floor_microseconds, row.ratio))
    return row.family, row.name, *figures, str(len(row.kernels))
