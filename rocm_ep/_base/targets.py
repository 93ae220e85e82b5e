"""The one table that describes the GPU architectures."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from rocm_ep._base.errors import InputError

Vendor = Literal["amd", "nvidia"]

PROVIDER_NAMES: dict[Vendor, str] = {"amd": "ROCMExecutionProvider", "nvidia": "CUDAExecutionProvider"}

_EMULATED_PREFIX = "emulated-"
_KIB = 1024


@dataclass(frozen=True)
class Atom:
    """A 16x16 matrix multiply-accumulate that one wave performs."""

    name: str  # its class in kernels/
    depth: int  # the extent along K of one step
    dot: str = "ScalarDot"  # what a GEMV uses in its place
    code_dot: str = "ScalarDot"  # and with weights of 4 or 8 bits
    reads_swizzled: bool = False  # it can read tiles that are swizzled in LDS, or run across K. Others' are turned.
    chains: bool = False  # its sums can be the next product's left operand without leaving their registers
    widens: bool = False  # it converts its operands to 32 bits, and multiplies those
    outer_products: bool = False  # a GEMM keeps both its tiles across K, as kernels/outer_tile.cuh wants them


_FMA_HALF = Atom("FmaAtom<f16>", 8, widens=True)
_FMA_FLOAT = Atom("FmaAtom<float>", 4, outer_products=True)
_FMA_BYTES = Atom("FmaAtom<i8>", 16, widens=True)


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
    tf32_group_atom: Atom | None = None
    starts_early: bool = False  # a kernel may start before the one before it has ended
    emulated: bool = False
    byte_atom: Atom = _FMA_BYTES  # for int8, with int32 sums
    # Of its largest card, to the nearest power of two. It decides what is compiled; a plan asks the card as it runs.
    compute_units: int = 128
    fewest_units: int = 0  # that any whole card of it reports, or fewer; 0 where that is not known
    # The layout that its DNN library is given. MIOpen's Winograd and GEMM solvers need channels first, and outside
    # CDNA it has little but a naive kernel for channels last.
    dnn_channels_last: bool = False

    @property
    def name(self) -> str:
        return _EMULATED_PREFIX + self.arch if self.emulated else self.arch


# What any card of a vendor and wave size can run.
_GCN = Target("", "amd", "gcn.cuh", 64, 64 * _KIB, _FMA_HALF, _FMA_FLOAT)
_RDNA = Target("", "amd", "rdna.cuh", 32, 64 * _KIB, _FMA_HALF, _FMA_FLOAT)
_TURING = Target("", "nvidia", "turing.cuh", 32, 64 * _KIB, _FMA_HALF, _FMA_FLOAT, dnn_channels_last=True)

_CDNA = replace(
    _GCN,
    half_atom=Atom("MfmaHalf", 16, code_dot="PackedDot", chains=True),
    float_atom=Atom("MfmaFloat", 16, chains=True),
    byte_atom=Atom("MfmaBytes", 64, "ByteDot"),
    dnn_channels_last=True,
)
_RDNA2 = replace(
    _RDNA,
    header="rdna2.cuh",
    half_atom=Atom("DotHalf", 8, code_dot="PackedDot"),
    byte_atom=Atom("DotBytes", 16, "ByteDot"),
)
_WMMA = replace(
    _RDNA, half_atom=Atom("WmmaHalf", 16, code_dot="PackedDot", chains=True), byte_atom=Atom("WmmaBytes", 32, "ByteDot")
)
_AMPERE = replace(
    _TURING,
    header="ampere.cuh",
    lds_bytes=99 * _KIB,
    half_atom=Atom("MmaHalf", 16, code_dot="MmaDot", reads_swizzled=True, chains=True),
    tf32_atom=Atom("MmaTf32", 8, reads_swizzled=True),
    byte_atom=Atom("MmaBytes", 32, "ByteDot", reads_swizzled=True),
    async_copy=True,
)
_BLACKWELL = replace(_AMPERE, starts_early=True)
_HOPPER = replace(
    _BLACKWELL,
    header="hopper.cuh",
    fewest_units=72,
    lds_bytes=227 * _KIB,
    group_atom=Atom("WgmmaHalf", 64, reads_swizzled=True),
    tf32_group_atom=Atom("WgmmaTf32", 32, reads_swizzled=True),
)

# The first pattern that matches decides, so an unlisted card gets its family's settings.
_FAMILIES: tuple[tuple[str, Target], ...] = (
    (r"gfx90[8a]", replace(_CDNA, header="cdna2.cuh")),
    (r"gfx94[0-9a-f]", replace(_CDNA, header="xf32.cuh", tf32_atom=Atom("MfmaTf32", 16, chains=True))),
    (r"gfx95[0-9a-f]", replace(_CDNA, header="cdna3.cuh")),
    (r"gfx[7-9][0-9a-f]{2}", _GCN),
    (r"gfx103[0-9a-f]", _RDNA2),
    (r"gfx11[05][0-9a-f]", replace(_WMMA, header="rdna3.cuh")),
    (r"gfx120[0-9a-f]", replace(_WMMA, header="rdna4.cuh")),
    (r"gfx[1-9][0-9][0-9a-f]{2}", _RDNA),
    (r"sm_90", _HOPPER),
    (r"sm_80", replace(_AMPERE, lds_bytes=163 * _KIB)),
    (r"sm_10[03]", replace(_BLACKWELL, lds_bytes=227 * _KIB)),
    (r"sm_8[0-9]", _AMPERE),
    (r"sm_(9[0-9]|[1-9][0-9]{2})", _BLACKWELL),
    (r"sm_7[0-9]", _TURING),
)

# `Target.compute_units`, where it is known. The architectures of 16 are iGPUs and entry-level cards.
_COMPUTE_UNITS = (
    (r"gfx90[29c]|gfx103[3-7]|gfx1103|gfx115[023]", 16),
    (r"gfx103[12]|gfx1102|gfx1151|gfx1200", 32),
    (r"gfx90[06]|gfx1030|gfx1101|gfx1201", 64),
    (r"gfx90[8a]|gfx1100", 128),
    (r"gfx9[45][0-9a-f]", 256),
)


def is_emulated(name: str) -> bool:
    """Whether the name is an emulated target's. It may be any provider's."""
    return name.startswith(_EMULATED_PREFIX)


def find_target(name: str) -> Target:
    """The target called `name`: gfx1100, gfx942:sramecc+:xnack-, emulated-gfx942 or sm_90."""
    arch = name.removeprefix(_EMULATED_PREFIX).partition(":")[0]
    emulated = is_emulated(name)
    for pattern, family in _FAMILIES:
        if re.fullmatch(pattern, arch) and not (emulated and family.vendor != "amd"):
            sizes = (units for listed, units in _COMPUTE_UNITS if re.fullmatch(listed, arch))
            target = replace(family, arch=arch, emulated=emulated)
            if (units := next(sizes, None)) is None:
                return target
            return replace(target, compute_units=units, fewest_units=units // 4)  # HIP counts RDNA's in pairs
    raise InputError(
        f"{name!r} is not a GPU architecture that rocm-ep knows. "
        "Name one such as gfx942, gfx1030, gfx1100, gfx1201, emulated-gfx942 or sm_90."
    )


def scalar_target(target: Target) -> Target:
    """The same card with none of its special instructions."""
    plain = next(t for t in (_GCN, _RDNA, _TURING) if (t.vendor, t.wave_size) == (target.vendor, target.wave_size))
    kept = ("arch", "starts_early", "emulated", "compute_units", "fewest_units", "dnn_channels_last")
    return replace(plain, **{name: getattr(target, name) for name in kept})
