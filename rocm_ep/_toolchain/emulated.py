"""Builds hipified kernels for the emulated device, with the host's C++ compiler."""

import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import signal
import struct
import tempfile
import threading
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_ep._base.errors import CompileError
from rocm_ep._base.paths import emulator_dir
from rocm_ep._base.targets import Target
from rocm_ep._toolchain.command import run_command

# ImageHeader in providers/emulator/runtime/module.cpp, and kAbiVersion in device/abi.h.
_IMAGE_HEADER = struct.Struct("<8sIIQ16s")
_MAGIC = b"ROCMEPEM"
_ABI_VERSION = 1

_TIMEOUT_SECONDS = 600
_MAX_LOG_CHARACTERS = 6000

# Which architectures have which instructions. This is kept apart from _targets.py, so that it checks that table.
_FEATURES = {
    "EMULATOR_HAS_DOT": r"gfx(90[68a]|9[45].|101[12]|103.|1[12]..)",
    "EMULATOR_HAS_SIGNED_DOT4": r"gfx(90[68a]|9[45].|101[12]|103.)",
    "EMULATOR_HAS_MIXED_DOT4": r"gfx1[12]..",
    "EMULATOR_HAS_MFMA_BYTES_16": r"gfx90[8a]",
    "EMULATOR_HAS_MFMA_BYTES_32": r"gfx9[45].",
    "EMULATOR_HAS_MFMA": r"gfx(90[8a]|9[45].)",
    "EMULATOR_HAS_XF32": r"gfx94.",
    "EMULATOR_HAS_WMMA_GFX11": r"gfx11..",
    "EMULATOR_HAS_WMMA_GFX12": r"gfx120.",
}

_FLAGS = (
    # The language as a GPU has it.
    "-std=c++17",
    "-nostdinc",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fsigned-char",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
    "-Wno-psabi",
    "-Wno-attributes",
    "-Werror=return-type",
    # What the runtime's loader expects.
    "-shared",
    "-fPIC",
    "-nostdlib",
    "-fvisibility=hidden",
    "-ftls-model=initial-exec",
    "-fno-plt",
    "-fno-stack-protector",
    "-fno-asynchronous-unwind-tables",
    "-pipe",
    "-s",
)
_MAX_FRAME_BYTES = 128 * 1024  # AMD's compiler allows a thread no more
_GCC_FLAGS = (
    "-O1",
    # GCC ignores `#pragma unroll`. These two make the scalar atom three times as fast.
    "-fpeel-loops",
    "-ftree-slp-vectorize",
    "-fno-extern-tls-init",
    "-fno-use-linker-plugin",
    f"-Werror=frame-larger-than={_MAX_FRAME_BYTES}",
)
_CLANG_FLAGS = ("-O1", f"-Wframe-larger-than={_MAX_FRAME_BYTES}", "-Werror=frame-larger-than")
_X86_FEATURES = ("avx2", "fma", "f16c", "bmi2", "popcnt")

_REMEDY = "Install g++ 12 or later, or clang 15 or later, or set CXX to one."


@dataclass(frozen=True)
class _Compiler:
    command: tuple[str, ...]  # with the flags that every kernel gets
    version: str


def compile_emulated(
    source: str,
    headers: Mapping[str, str],
    symbols: Sequence[str],
    target: Target,
    cancelled: threading.Event | None = None,
) -> bytes:
    """The image of `source`, whose kernels are `symbols`, for the emulated hipModuleLoadData."""
    compiler = _find_compiler()
    exports = "".join(f"EMULATOR_EXPORT({symbol}, {_launch_bounds(source, symbol)})\n" for symbol in symbols)
    try:
        with tempfile.TemporaryDirectory(prefix="rocm-ep-") as name:
            folder = Path(name)
            _write_files(folder, {**headers, "kernel.hip": f"{source}\n{exports}"})
            prelude = str(emulator_dir() / "device" / "hip_builtins.h")
            inputs = ("-I.", "-include", prelude, "-x", "c++", "kernel.hip", "-x", "none", "-lgcc")
            _run((*compiler.command, *_macros(target), *inputs, "-o", "kernel.so"), folder, cancelled)
            elf = (folder / "kernel.so").read_bytes()
    except OSError as error:
        raise CompileError(f"Could not use a temporary folder to build kernels ({error}). Set TMPDIR.") from error
    except CompileError as error:
        raise CompileError(f"Could not build {', '.join(symbols)} for {target.name}. {error}") from None
    return _IMAGE_HEADER.pack(_MAGIC, _ABI_VERSION, zlib.adler32(elf), len(elf), target.arch.encode()) + elf


def emulated_compiler_identity() -> str:
    """Changes whenever the same source could give another image."""
    compiler = _find_compiler()
    digest = hashlib.sha256(repr((compiler, platform.machine(), _FEATURES)).encode())
    for header in sorted((emulator_dir() / "device").glob("*.h")):
        digest.update(header.read_bytes())
    return f"{compiler.version} {digest.hexdigest()[:16]}"


def _write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = Path(os.path.normpath(folder / name))
        if not path.is_relative_to(folder):
            raise CompileError(f"The header name {name!r} must be a relative path that stays inside its folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="surrogateescape")


def _launch_bounds(source: str, symbol: str) -> str:
    """The arguments of the kernel's __launch_bounds__. The host's compiler has no attribute that could carry them."""
    found = re.search(rf"__launch_bounds__\s*\(([^;{{}}]*?)\)\s*(?:\w+\s+)*{re.escape(symbol)}\s*\(", source)
    return found[1] if found else ""


def _macros(target: Target) -> list[str]:
    generation = target.arch[3:-2]
    names = ["__HIP__", "__HIPCC__", "__HIPCC_RTC__", "__HIP_DEVICE_COMPILE__", "__HIP_PLATFORM_AMD__"]
    names += ["__AMDGCN__", "__AMDGPU__", f"__{target.arch}__", f"__GFX{generation}__"]
    names += [name for name, pattern in _FEATURES.items() if re.fullmatch(pattern, target.arch)]
    return [f"-DEMULATOR_WAVE_SIZE={64 if generation == '9' else 32}", *(f"-D{name}" for name in names)]


def _find_compiler() -> _Compiler:
    return _probe_compiler(os.environ.get("CXX", ""), os.environ.get("PATH"))


@functools.cache
def _probe_compiler(chosen: str, search_path: str | None) -> _Compiler:
    try:
        candidates = [shlex.split(chosen)] if chosen.strip() else [["g++"], ["c++"], ["clang++"]]
    except ValueError as error:
        raise CompileError(f"CXX is {chosen!r}, which is not a command ({error}). {_REMEDY}") from None
    for program, *arguments in candidates:
        if path := shutil.which(program, path=search_path):
            return _describe_compiler((str(Path(path).absolute()), *arguments))
    cause = f"CXX is {chosen!r}, which was not found" if chosen else "none was found"
    raise CompileError(f"The emulated device builds its kernels with a C++ compiler, and {cause}. {_REMEDY}")


def _describe_compiler(command: tuple[str, ...]) -> _Compiler:
    macros = dict(re.findall(r"#define (\w+) (.*)", _run((*command, "-x", "c++", "-dM", "-E", os.devnull))))
    is_clang = "__clang__" in macros
    version = macros.get("__VERSION__", "").strip('"')
    if int(macros.get("__clang_major__" if is_clang else "__GNUC__", 0)) < (15 if is_clang else 12):
        raise CompileError(f"{command[0]} ({version or 'unknown version'}) cannot build emulated kernels. {_REMEDY}")
    host_flags = _x86_flags() if "__x86_64__" in macros else ("-mno-outline-atomics",)
    return _Compiler((*command, *_FLAGS, *(_CLANG_FLAGS if is_clang else _GCC_FLAGS), *host_flags), version)


def _x86_flags() -> tuple[str, ...]:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            present = next((line for line in lines if line.startswith("flags")), "").split()
    except OSError:
        present = []
    return ("-fcf-protection=none", *(f"-m{feature}" for feature in _X86_FEATURES if feature in present))


def _run(command: Sequence[str], folder: Path | None = None, cancelled: threading.Event | None = None) -> str:
    try:
        status, output, log = run_command(command, folder, _TIMEOUT_SECONDS, cancelled or threading.Event())
    except TimeoutError:
        raise CompileError(f"{command[0]} did not finish in {_TIMEOUT_SECONDS} seconds. {_REMEDY}") from None
    except OSError as error:
        raise CompileError(f"{command[0]} could not be run ({error}). {_REMEDY}") from None
    if status < 0:
        raise CompileError(f"{command[0]} crashed ({signal.strsignal(-status)}), or ran out of memory. {_REMEDY}")
    if status != 0:
        raise CompileError(f"{command[0]} ended with status {status}:\n{log[:_MAX_LOG_CHARACTERS]}")
    return output
