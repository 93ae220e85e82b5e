"""The three compilers behind one interface: hipRTC, NVRTC, and the host's for the emulated device."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from rocm_ep._base.errors import CompileError
from rocm_ep._base.targets import Target
from rocm_ep._toolchain import installs, libraries

# A compiler that takes longer has hung: the largest kernels take a few seconds each.
_SECONDS_PER_UNIT = 120.0
_SECONDS_PER_KERNEL = 20.0


@dataclass(frozen=True)
class Unit:
    """A translation unit, in the compiler's own dialect."""

    text: str
    headers: Mapping[str, str]
    symbols: tuple[str, ...]


class Compiler(Protocol):
    @property
    def description(self) -> str:
        """Which one it is, for people."""

    @property
    def identity(self) -> str:
        """Its build and its options."""

    @property
    def kernels_per_unit(self) -> int:
        """At most. Large units spread the fixed cost of a compile, and small ones even out the cores' load."""

    @property
    def kernels_worth_a_unit(self) -> int:
        """The fewest that are compiled ahead, rather than wait for more."""

    def compile(self, unit: Unit, cancelled: threading.Event) -> bytes: ...


def find_compiler(target: Target) -> Compiler:
    """Loads nothing. Raises CompileError where the target's compiler is not installed."""
    if target.emulated:
        return _HostCompiler(target)
    return _find_hiprtc(target) if target.vendor == "amd" else _find_nvrtc(target)


class _HostCompiler:
    """It is a process of its own already, so it needs no worker."""

    kernels_per_unit = 8
    kernels_worth_a_unit = 2

    def __init__(self, target: Target) -> None:
        from rocm_ep._toolchain.emulated import emulated_compiler_identity

        self._target = target
        self.identity = emulated_compiler_identity()
        self.description = f"the host's C++ compiler, {self.identity.rpartition(' ')[0]}"

    def compile(self, unit: Unit, cancelled: threading.Event) -> bytes:
        from rocm_ep._toolchain.emulated import compile_emulated

        return compile_emulated(unit.text, unit.headers, unit.symbols, self._target, cancelled)


@dataclass(frozen=True)
class _RuntimeCompiler:
    name: str
    parts: tuple[Path, ...]  # its library, after those that it would look for by name
    build: str
    arch: str
    options: tuple[str, ...]
    kernels_per_unit: int
    kernels_worth_a_unit: int
    how_to_install: str

    @property
    def description(self) -> str:
        return f"{self.name} ({self.parts[-1]})"

    @property
    def identity(self) -> str:
        return " ".join((self.build, *self.options))

    def compile(self, unit: Unit, cancelled: threading.Event) -> bytes:
        from rocm_ep._base.process import HOW_TO_START, ChildDiedError
        from rocm_ep._toolchain.pool import compile_in_worker

        headers = {name.encode(): text.encode() for name, text in unit.headers.items()}
        request = (unit.text.encode(), headers, [option.encode() for option in self.options])
        seconds = _SECONDS_PER_UNIT + _SECONDS_PER_KERNEL * len(unit.symbols)
        who = self.description
        try:
            outcome, content = compile_in_worker(self.name, self.parts, request, seconds, cancelled)
        except ChildDiedError as error:
            raise CompileError(
                f"{who} crashed while compiling for {self.arch} ({error}). It may be too old to know {self.arch}, "
                f"or have run out of memory. To use a newer one: {self.how_to_install}"
            ) from None
        except TimeoutError:
            raise CompileError(
                f"{who} did not finish compiling for {self.arch} in {seconds:.0f} s, and was stopped. "
                f"Try again when the machine is less busy. To use another release: {self.how_to_install}"
            ) from None
        except OSError as error:
            raise CompileError(f"A process for {self.name} could not be started ({error}). {HOW_TO_START}") from error
        if outcome == "built":
            return content
        reason = content.decode(errors="replace")
        if outcome == "unavailable":
            raise CompileError(f"{who} could not be loaded ({reason}). To get it: {self.how_to_install}")
        raise CompileError(f"{who} could not compile for {self.arch}:\n{reason}")


def _find_hiprtc(target: Target) -> Compiler:
    how_to_install = (
        "install ROCm, set ROCM_PATH to its folder, and `pip install hip-python`. "
        "If you have a ROCm wheel, such as PyTorch's, upgrade that instead, "
        f"or name the other ROCm's libamdhip64.so in {installs.LIBRARY_VARIABLE}."
    )
    install = installs.find_compiling_install()
    library = _require("hipRTC", install.hiprtc if install else None, "hip", target, how_to_install).resolve()
    # hipRTC is a thin layer. It asks for the compiler proper, comgr, by a name that no file in PyTorch's wheel has.
    parts = (install.comgr.resolve(), library) if install and install.comgr else (library,)
    options = (
        f"--offload-arch={target.arch}",
        "-mwavefrontsize64" if target.wave_size == 64 else "-mno-wavefrontsize64",
        "-mcode-object-version=5",  # newer compilers default to 6, which runtimes before 6.3 refuse
        "-std=c++17",
        "-O3",
        "-ffp-contract=off",
        "-fno-gpu-flush-denormals-to-zero",
        "-fhip-fp32-correctly-rounded-divide-sqrt",
    )
    # A unit costs it 0.5 s before the first kernel, and a small kernel then 5 ms.
    return _RuntimeCompiler("hipRTC", parts, _identify(*parts), target.arch, options, 32, 3, how_to_install)


def _find_nvrtc(target: Target) -> Compiler:
    how_to_install = "`pip install --upgrade 'rocm-ep[cuda]'`."
    library = _require("NVRTC", libraries.find_nvrtc(), "cuda.bindings", target, how_to_install)
    options = (
        f"--gpu-architecture={target.arch}{'a' * (target.arch == 'sm_90')}",  # "a" adds what only it has
        "--std=c++17",
        "--fmad=false",
        "--ftz=false",
        "--prec-div=true",
        "--prec-sqrt=true",
        "--device-as-default-execution-space",  # clang lets a kernel call any constexpr function
        "--minimal",
    )
    # A unit costs it 0.04 s before the first kernel.
    return _RuntimeCompiler("NVRTC", (library,), _identify(library), target.arch, options, 2, 1, how_to_install)


def _require(name: str, library: Path | None, bindings: str, target: Target, how_to_install: str) -> Path:
    if library is not None and _is_importable(bindings):
        return library
    missing = "its library was" if library is None else "its Python bindings were"
    raise CompileError(
        f"Compiling for {target.arch} needs {name}, and {missing} not found. To get it: {how_to_install}"
    )


def _is_importable(module: str) -> bool:
    try:
        spec = find_spec(module)
    except ImportError:
        return False
    return spec is not None and spec.origin is not None  # any folder of that name is a package with no origin


def _identify(*parts: Path) -> str:
    try:
        return " ".join(map(libraries.identify, parts))
    except OSError as error:
        raise CompileError(f"The compiler cannot be read ({error}). Check its permissions, or reinstall it.") from error
