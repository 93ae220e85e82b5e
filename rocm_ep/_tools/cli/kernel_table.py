"""Prints the report on AMD kernels."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rocm_ep._tools.cli.output import count_of, print_table, say

if TYPE_CHECKING:
    from rocm_ep._tools.kernel_report.main_loop import MainLoop
    from rocm_ep._tools.kernel_report.report import KernelUsage

_NUMERIC = ("Threads", "VGPRs", "SGPRs", "Spills", "Scratch", "LDS", "Waves")
_COLUMNS = ("Kernel", "Skeleton", *_NUMERIC, "Limit", "Global loads", "LDS loads", "Matrix instructions")
_LOOP_NUMERIC = ("Multiplies", "Dual", "Other VALU", "Overlap", "Bound", "Serial")
_LOOP_COLUMNS = ("Kernel", "Skeleton", *_LOOP_NUMERIC, "Global loads", "LDS loads", "LDS stores")


def print_kernels(target: str, kernels: Sequence["KernelUsage"]) -> None:
    say(f"\n{target}: {count_of(len(kernels), 'kernel')}, of which {sum(k.spills for k in kernels)} spill to memory")
    kernels = sorted(kernels, key=lambda kernel: kernel.skeleton)
    print_table(_COLUMNS, map(_row, kernels), numeric=_NUMERIC)
    if loops := [[k.symbol, k.skeleton, *_loop_cells(k.main_loop)] for k in kernels if k.main_loop]:
        say(f"\n{target}: main loops, for one wave and one step. The bounds are estimates from the code, not timings.")
        print_table(_LOOP_COLUMNS, loops, numeric=_LOOP_NUMERIC)


def _row(kernel: "KernelUsage") -> list[str]:
    return [
        kernel.symbol,
        kernel.skeleton,
        *map(str, (kernel.threads, kernel.vector_registers, kernel.scalar_registers)),
        f"{kernel.vector_spills}+{kernel.scalar_spills}",
        *map(str, (kernel.scratch_bytes, kernel.lds_bytes)),
        f"{kernel.occupancy.waves:g}/{kernel.occupancy.most_waves}",
        kernel.occupancy.limit,
        _counts(kernel.global_loads, "B"),
        _counts(kernel.lds_loads, "B"),
        _counts(kernel.matrix_instructions),
    ]


def _loop_cells(loop: "MainLoop") -> list[str]:
    return [
        *map(str, (loop.multiplies, loop.dual_multiplies, loop.other_valu)),
        *(f"{int(100 * share)}%" for share in (loop.overlap, loop.bound, loop.serial_bound)),
        *(_counts(accesses, "B") for accesses in (loop.global_loads, loop.lds_loads, loop.lds_stores)),
    ]


def _counts(counts: Mapping[Any, int], unit: str = "") -> str:
    return ", ".join(f"{count} x {kind}{unit}" for kind, count in counts.items())
