"""Every ROCm that the provider can find: which one it uses, why, and what could clash with it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rocm_ep._base.errors import CompileError
from rocm_ep._toolchain.installs import LIBRARY_VARIABLE, Install, Origin, list_installs
from rocm_ep._toolchain.libraries import find_beside
from rocm_ep._tools.doctor.driver import is_wsl
from rocm_ep._tools.doctor.findings import Diagnosis, ok, problem, warning
from rocm_ep._tools.doctor.runtime import GpuRuntime

_SOURCES = {
    Origin.LOADED: "loaded already",
    Origin.NAMED: f"named by {LIBRARY_VARIABLE}",
    Origin.TORCH: "PyTorch's wheel",
    Origin.ROCM_SDK: "AMD's rocm_sdk wheels",
    Origin.ROCM_PATH: "from ROCM_PATH",
    Origin.LOADER_VARIABLE: "from LD_LIBRARY_PATH",
    Origin.CONDA: "this conda environment",
    Origin.OPT: "under /opt",
    Origin.SYSTEM: "the system's",
}
_REASONS = {
    Origin.LOADED: "a process can hold only one",
    Origin.NAMED: "the variable overrides the search",
    Origin.TORCH: "`import torch` loads it, and a process can hold only one",
    Origin.ROCM_SDK: "the packages that need these wheels load it, and a process can hold only one",
}
_WHEELS = (Origin.TORCH, Origin.ROCM_SDK)
_RUNTIME, _BRIDGE = "libamdhip64", "librocdxg.so"
_DXG_VARIABLE = "HSA_ENABLE_DXG_DETECTION"
_OLDEST_WITH_BRIDGE = (7, 2)


def check_installs(runtime: GpuRuntime) -> Iterator[Diagnosis]:
    try:
        installs = list_installs()
    except CompileError as error:
        yield problem("Installs", "they cannot be listed", str(error))
        return
    runtimes = [path for path in runtime.libraries if path.name.startswith(_RUNTIME)]
    used = next((install for install in installs if install.runtime and install.runtime.resolve() in runtimes), None)
    for number, install in enumerate(installs, 1):
        what = f"HIP {install.version}".strip() + f" in {install.folder} ({_SOURCES[install.origin]})"
        yield ok(f"Install {number}", f"{what}: {_describe_use(install, used, installs)}")
    yield from _check_rocm_path(installs)
    if used is not None:
        yield from _check_compiler(used, installs)
        if clashes := list(_find_clashes(used, installs, runtime.libraries)):
            texts, fixes = zip(*clashes, strict=True)
            yield warning("Clash", "; ".join(texts), " ".join(dict.fromkeys(fixes)))
        if is_wsl() and not runtime.gpus:
            yield _explain_wsl(used, installs, runtime.libraries)


def _describe_use(install: Install, used: Install | None, installs: Sequence[Install]) -> str:
    if install is used:
        return f"used, because {_REASONS.get(install.origin, 'it is the first that loads')}"
    if install.runtime is None:
        return "it has hipRTC, and no runtime"
    if used is None:
        return "not used"
    return "it could not be loaded" if installs.index(install) < installs.index(used) else "not used"


def _check_rocm_path(installs: Sequence[Install]) -> Iterator[Diagnosis]:
    if not (prefix := os.environ.get("ROCM_PATH")):
        return
    roots = [Path(prefix, name).resolve() for name in ("lib", "lib64")]
    if not any(root in (install.folder, install.folder.parent) for install in installs for root in roots):
        fix = "Set it to the folder that holds lib/libamdhip64.so, or unset it."
        yield warning("ROCM_PATH", f"{prefix} holds no HIP runtime", fix)


def _check_compiler(used: Install, installs: Sequence[Install]) -> Iterator[Diagnosis]:
    if used.hiprtc is None and (other := next((install for install in installs if install.hiprtc), None)):
        fix = "Install the hipRTC of the same release, if a kernel does not load."
        yield warning("hipRTC", f"{used.folder} has none, so the one in {other.folder} compiles", fix)


def _find_clashes(used: Install, installs: Sequence[Install], loaded: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """What is wrong, and its fix."""
    for wheel in installs:
        if wheel.origin in _WHEELS and wheel.runtime and wheel is not used:
            text = f"a program that also imports {_SOURCES[wheel.origin]} gets two HIP runtimes, and one may see no GPU"
            unset = f"Unset {LIBRARY_VARIABLE}, or keep" if used.origin is Origin.NAMED else "Keep"
            yield text, f"{unset} one working ROCm wheel in this environment, or none."
    for library in loaded:
        name = library.name.partition(".so")[0]
        own = {path.resolve() for path in used.folder.glob(f"{name}.so*")}
        if own and library not in own:
            yield (
                f"{library} was loaded, though {used.folder} has its own",
                "Take the other ROCm out of LD_LIBRARY_PATH and LD_PRELOAD.",
            )


def _explain_wsl(used: Install, installs: Sequence[Install], loaded: Sequence[Path]) -> Diagnosis:
    version = tuple(map(int, filter(None, used.version.split("."))))
    if version and version < _OLDEST_WITH_BRIDGE[: len(version)]:
        fix = "Use ROCm 7.2 or later, with librocdxg."
        return problem("WSL", f"HIP {used.version} needs AMD's WSL build of libhsa-runtime64.so", fix)
    if os.environ.get(_DXG_VARIABLE, "1") != "1":
        return problem("WSL", f"{_DXG_VARIABLE} is {os.environ[_DXG_VARIABLE]!r}", "Unset it, or set it to 1.")
    if any(path.name.startswith(_BRIDGE) for path in loaded) or (used.folder / _BRIDGE).exists():
        fix = "Update AMD's Windows driver. A container also needs /usr/lib/wsl/lib/libdxcore.so."
        return problem("WSL", f"{_BRIDGE} is there, and finds no card", fix)
    if bridges := [bridge for install in installs if (bridge := find_beside(install.folder / _BRIDGE, _BRIDGE))]:
        fix = f"Run `ln -s {bridges[0]} {used.folder / _BRIDGE}`."
        return problem("WSL", f"the runtime cannot find {_BRIDGE}", fix)
    fix = "Install it from github.com/ROCm/librocdxg, and run `sudo ldconfig`."
    return problem("WSL", f"{_BRIDGE}, through which ROCm reaches Windows' driver, is not installed", fix)
