"""Finds the vendors' compiler libraries, and tells their builds apart, without loading them."""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from rocm_ep._toolchain import installs

_ELF_HEAD_BYTES = 4096  # holds the segment sizes and the build ID


def find_hiprtc() -> Path | None:
    """The hipRTC of the installation whose runtime the provider uses."""
    install = installs.find_compiling_install()
    return install.hiprtc.resolve() if install and install.hiprtc else None


def find_loaded_runtime() -> Path | None:
    """The HIP runtime that this process holds."""
    install = installs.find_loaded_install()
    return install.runtime if install else None


def find_nvrtc() -> Path | None:
    return _find("libnvrtc.so", _cuda_folders())


def identify(library: Path) -> str:
    """Equal for copies of one build, wherever and whenever they were installed."""
    with library.open("rb") as file:
        head = hashlib.sha256(file.read(_ELF_HEAD_BYTES)).hexdigest()[:16]
    return f"{library.name} {library.stat().st_size} {head}"


def find_beside(library: Path, name: str) -> Path | None:
    return _find(name, [library.parent])


def _find(name: str, folders: Iterable[Path]) -> Path | None:
    """The newest library called `name`, with any version after it, in the first folder that has one."""
    for folder in folders:
        with contextlib.suppress(OSError):
            if found := [path.resolve() for path in folder.glob(f"{name}*") if path.is_file()]:
                return max(found, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)])
    return None


def _cuda_folders() -> Iterator[Path]:
    yield from _package_folders("nvidia/cu13/lib")
    for prefix in (os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), "/usr/local/cuda"):
        yield from _lib_folders(prefix)
    yield from (Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if entry)
    yield Path(sys.prefix, "lib")  # the run path of conda's Python
    yield from _folders_named_in(Path("/etc/ld.so.cache"), rb"libnvrtc\.so")


def _lib_folders(prefix: str | None) -> list[Path]:
    return [Path(prefix, "lib"), Path(prefix, "lib64")] if prefix else []


def _package_folders(relative: str) -> list[Path]:
    return [Path(entry, relative) for entry in sys.path]


def _folders_named_in(listing: Path, name: bytes) -> list[Path]:
    try:
        content = listing.read_bytes()
    except OSError:
        return []
    return [Path(os.fsdecode(folder)) for folder in re.findall(rb"[\0 ](/[^\0\n]*)/" + name, content)]
