"""Prints the report on AMD kernels."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rocm_ep._tools.cli.output import count_of, print_table, say

if TYPE_CHECKING:
    from rocm_ep._tools.kernel_report.report import KernelUsage

_NUMERIC = ("Threads", "VGPRs", "SGPRs", "Spills", "Scratch", "LDS", "Waves")
_COLUMNS = ("Kernel", "Skeleton", *_NUMERIC, "Limit", "Global loads", "LDS loads", "Matrix instructions")


def print_kernels(target: str, kernels: Sequence["KernelUsage"]) -> None:
    say(f"\n{target}: {count_of(len(kernels), 'kernel')}, of which {sum(k.spills for k in kernels)} spill to memory")
    print_table(_COLUMNS, map(_row, sorted(kernels, key=lambda kernel: kernel.skeleton)), numeric=_NUMERIC)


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


def _counts(counts: Mapping[Any, int], unit: str = "") -> str:
    return ", ".join(f"{count} x {kind}{unit}" for kind, count in counts.items())
