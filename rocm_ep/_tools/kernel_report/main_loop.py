"""What one wave does in one step of a tiled kernel, and the share of the card's peak that this allows at best."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rocm_ep._tools.kernel_report.instructions import global_loads, lds_loads, lds_stores
from rocm_ep._tools.kernel_report.loops import has_barrier, one_iteration, outer_loops

# A kernel multiplies with the first of these that it has.
_MULTIPLIES = (
    re.compile(r"v_(?:mfma|wmma)_"),
    re.compile(r"v_(?:dual_)?dot\d"),
    re.compile(r"v_(?:dual_|pk_)?fmac?_(?:mix_)?f32"),
)
# From AMD's matrix instruction calculator. The first row that matches decides.
_MATRIX_CYCLES = (
    (r"gfx11..", r"v_wmma_", 32),
    (r"gfx12..", r"v_wmma_i32_", 8),
    (r"gfx12..", r"v_wmma_", 16),
    (r"gfx9[45].", r"v_mfma_(f32_16x16x16|f32_16x16x8_xf32|i32_16x16x32)", 16),
    (r"gfx9..", r"v_mfma_", 32),
)
_DUAL_ISSUE = re.compile(r"gfx1[12]..")
_LDS_BYTES_A_CYCLE = 128  # for one compute unit
_LANES_OF_A_COMPUTE_UNIT = 64  # two SIMDs of 32, or four of 16
_WAIT_FOR_LOADS = re.compile(r"(?:s_waitcnt .*vmcnt\(|s_wait_loadcnt(_dscnt)? )(\w+)")


@dataclass(frozen=True)
class MainLoop:
    multiplies: int  # matrix instructions, or else dot products or FMAs
    dual_multiplies: int  # those of them that issue two operations
    other_valu: int
    global_loads: dict[int, int]
    lds_loads: dict[int, int]
    lds_stores: dict[int, int]
    overlap: float  # the share of the multiplies that run while global loads are in flight
    bound: float  # of the peak, if LDS works while the SIMD issues
    serial_bound: float  # if it does not, as when one block is resident


def find_main_loop(arch: str, wave_size: int, listing: Sequence[str]) -> MainLoop | None:
    """None where no loop multiplies tiles between barriers, or where its inner loops cannot be counted."""
    multiply = next((kind for kind in _MULTIPLIES if any(map(kind.match, listing))), _MULTIPLIES[0])
    steps = [
        step for loop in outer_loops(listing) if (step := one_iteration(listing, loop)) and _multiplies_tiles(step)
    ]
    step = max(steps, key=lambda step: sum(bool(multiply.match(line)) for line in step), default=[])
    multiplies = [line for line in step if multiply.match(line)]
    if not multiplies:
        return None

    simds = 2 if wave_size == 32 else 4
    valu_cycles = wave_size * simds // _LANES_OF_A_COMPUTE_UNIT
    other_valu = sum(line.startswith("v_") for line in step) - len(multiplies)
    dual = sum(len(multiply.findall(line)) == 2 for line in multiplies)
    if multiply is _MULTIPLIES[0]:
        useful = issued = float(sum(_matrix_cycles(arch, line) for line in multiplies))
    else:
        issued = len(multiplies) * valu_cycles
        useful = (len(multiplies) + dual) / 2 if _DUAL_ISSUE.fullmatch(arch) else issued
    issue_time = issued + other_valu * valu_cycles
    reads, writes = lds_loads(step), lds_stores(step)
    lane_bytes = sum(max(width, 4) * count for accesses in (reads, writes) for width, count in accesses.items())
    lds_time = lane_bytes * wave_size * simds / _LDS_BYTES_A_CYCLE
    return MainLoop(
        multiplies=len(multiplies),
        dual_multiplies=dual,
        other_valu=other_valu,
        global_loads=global_loads(step),
        lds_loads=reads,
        lds_stores=writes,
        overlap=_count_overlapped(step, multiply) / len(multiplies),
        bound=useful / max(issue_time, lds_time),
        serial_bound=useful / (issue_time + lds_time),
    )


def _multiplies_tiles(step: Sequence[str]) -> bool:
    """An epilogue's loop may have barriers and FMAs too, but it stores."""
    return has_barrier(step) and not any(re.match(r"(global|buffer|flat)_store", line) for line in step)


def _matrix_cycles(arch: str, line: str) -> int:
    return next(
        cycles for family, kind, cycles in _MATRIX_CYCLES if re.fullmatch(family, arch) and re.match(kind, line)
    )


def _count_overlapped(step: Sequence[str], multiply: re.Pattern[str]) -> int:
    """In the second of two steps, since the compiler may start the loop anywhere in its cycle."""
    in_flight = overlapped = 0
    for position, line in enumerate([*step, *step]):
        in_flight += sum(global_loads([line]).values())
        if wait := _WAIT_FOR_LOADS.match(line):
            in_flight = min(in_flight, int(wait[2], 0) >> (8 if wait[1] else 0))  # LDS's count is the low byte
        overlapped += bool(position >= len(step) and in_flight and multiply.match(line))
    return overlapped
