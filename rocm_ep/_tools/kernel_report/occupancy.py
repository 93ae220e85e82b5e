"""How many of a kernel's waves a SIMD can hold at once."""

import re
from dataclasses import dataclass

from rocm_ep._tools.kernel_report.code_objects import Resources

_SIMDS = 4  # that share one LDS: a compute unit, or on RDNA a pair of them
_KIB = 1024
_GFX9_SCALAR_REGISTERS = 800


@dataclass(frozen=True)
class _Capacity:
    waves: int  # of a SIMD
    registers: int  # of a lane
    granule: int  # a wave's registers are rounded up to this
    lds_bytes: int


# From AMD's table of GPU specifications and from LLVM's AMDGPU back end. The first pattern that matches decides.
_CAPACITIES = (
    (r"gfx95.", _Capacity(8, 512, 8, 160 * _KIB)),
    (r"gfx(90a|94.)", _Capacity(8, 512, 8, 64 * _KIB)),
    (r"gfx[7-9]..", _Capacity(10, 256, 4, 64 * _KIB)),
    (r"gfx101.", _Capacity(20, 1024, 8, 128 * _KIB)),
    (r"gfx(110[01]|1151|120.)", _Capacity(16, 1536, 24, 128 * _KIB)),
    (r"gfx.*", _Capacity(16, 1024, 16, 128 * _KIB)),
)


@dataclass(frozen=True)
class Occupancy:
    waves: float  # on each SIMD, on average
    most_waves: int
    blocks: int  # that share one LDS
    limit: str  # "registers", "LDS", or "waves" where it is full


def waves_by_registers(arch: str, resources: Resources) -> int:
    capacity = _capacity(arch)
    granules = max(-(-resources.vector_registers // capacity.granule), 1)
    waves = min(capacity.waves, capacity.registers // (granules * capacity.granule))
    if resources.wave_size == 64:  # RDNA gives every wave all the scalar registers
        waves = min(waves, _GFX9_SCALAR_REGISTERS // max(resources.scalar_registers, 1))
    return waves


def occupancy(arch: str, resources: Resources, threads: int, lds_bytes: int) -> Occupancy:
    capacity, block_waves = _capacity(arch), -(-threads // resources.wave_size)
    limits = {
        "waves": _SIMDS * capacity.waves // block_waves,
        "registers": _SIMDS * waves_by_registers(arch, resources) // block_waves,
        "LDS": capacity.lds_bytes // max(lds_bytes, 1),
    }
    limit = min(limits, key=limits.__getitem__)
    return Occupancy(limits[limit] * block_waves / _SIMDS, capacity.waves, limits[limit], limit)


def _capacity(arch: str) -> _Capacity:
    return next(capacity for pattern, capacity in _CAPACITIES if re.fullmatch(pattern, arch))
