"""The one table that describes the GPU architectures."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from rocm_ep._errors import InputError

Vendor = Literal["amd", "nvidia"]

PROVIDER_NAMES: dict[Vendor, str] = {"amd": "ROCMExecutionProvider", "nvidia": "CUDAExecutionProvider"}

_EMULATED_PREFIX = "emulated-"
_KIB = 1024


@dataclass(frozen=True)
class Atom:
    """A 16x16 matrix multiply-accumulate that one wave performs."""

    name: str  # its class in kernels/
    depth: int  # the extent along K of one step

    @property
    def reads_swizzled(self) -> bool:
        return self.name.startswith(("Mma", "Wgmma"))


@dataclass(frozen=True)
class Target:
    """What a kernel is built for."""

    arch: str
    vendor: Vendor
    header: str  # the file of kernels/arch/ that opens every kernel
    wave_size: int
    lds_bytes: int  # the most that one block may use
    half_atom: Atom
    float_atom: Atom
    tf32_atom: Atom | None = None
    async_copy: bool = False  # tiles reach LDS without passing through registers
    group_atom: Atom | None = None  # for float16: four waves multiply 64 rows together, straight from LDS
    starts_early: bool = False  # a kernel may start before the one before it has ended
    emulated: bool = False

    @property
    def name(self) -> str:
        return _EMULATED_PREFIX + self.arch if self.emulated else self.arch


_FMA_HALF = Atom("FmaAtom<f16>", 8)
_FMA_FLOAT = Atom("FmaAtom<float>", 4)

# What any card of a vendor and wave size can run.
_GCN = Target("", "amd", "gcn.cuh", 64, 64 * _KIB, _FMA_HALF, _FMA_FLOAT)
_RDNA = Target("", "amd", "rdna.cuh", 32, 64 * _KIB, _FMA_HALF, _FMA_FLOAT)
_TURING = Target("", "nvidia", "turing.cuh", 32, 64 * _KIB, _FMA_HALF, _FMA_FLOAT)

_AMPERE = Target("", "nvidia", "ampere.cuh", 32, 99 * _KIB, Atom("MmaHalf", 16), _FMA_FLOAT, Atom("MmaTf32", 8), True)
_BLACKWELL = replace(_AMPERE, starts_early=True)

# The first pattern that matches decides, so an unlisted card gets its family's settings.
_FAMILIES: tuple[tuple[str, Target], ...] = (
    (
        r"gfx(908|90a|9[45][0-9a-f])",
        Target("", "amd", "cdna.cuh", 64, 64 * _KIB, Atom("MfmaHalf", 16), Atom("MfmaFloat", 16)),
    ),
    (r"gfx[7-9][0-9a-f]{2}", _GCN),
    (r"gfx103[0-9a-f]", Target("", "amd", "rdna2.cuh", 32, 64 * _KIB, Atom("DotHalf", 8), _FMA_FLOAT)),
    (r"gfx11[05][0-9a-f]", Target("", "amd", "rdna3.cuh", 32, 64 * _KIB, Atom("WmmaHalf", 16), _FMA_FLOAT)),
    (r"gfx120[0-9a-f]", Target("", "amd", "rdna4.cuh", 32, 64 * _KIB, Atom("WmmaHalf", 16), _FMA_FLOAT)),
    (r"gfx[1-9][0-9][0-9a-f]{2}", _RDNA),
    (r"sm_90", replace(_BLACKWELL, header="hopper.cuh", lds_bytes=227 * _KIB, group_atom=Atom("WgmmaHalf", 64))),
    (r"sm_80", replace(_AMPERE, lds_bytes=163 * _KIB)),
    (r"sm_10[03]", replace(_BLACKWELL, lds_bytes=227 * _KIB)),
    (r"sm_8[0-9]", _AMPERE),
    (r"sm_(9[0-9]|[1-9][0-9]{2})", _BLACKWELL),
    (r"sm_7[0-9]", _TURING),
)


def find_target(name: str) -> Target:
    """The target called `name`: gfx1100, gfx942:sramecc+:xnack-, emulated-gfx942 or sm_90."""
    arch = name.removeprefix(_EMULATED_PREFIX).partition(":")[0]
    emulated = name.startswith(_EMULATED_PREFIX)
    for pattern, family in _FAMILIES:
        if re.fullmatch(pattern, arch) and not (emulated and family.vendor != "amd"):
            return replace(family, arch=arch, emulated=emulated)
    raise InputError(
        f"{name!r} is not a GPU architecture that rocm-ep knows. "
        "Name one such as gfx942, gfx1030, gfx1100, gfx1201, emulated-gfx942 or sm_90."
    )


def scalar_target(target: Target) -> Target:
    """The same card with none of its special instructions."""
    plain = next(t for t in (_GCN, _RDNA, _TURING) if (t.vendor, t.wave_size) == (target.vendor, target.wave_size))
    return replace(plain, arch=target.arch, starts_early=target.starts_early, emulated=target.emulated)
