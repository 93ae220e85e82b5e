"""The installs of ROCm on this machine. The provider's library ranks them, since it also runs without Python."""

import contextlib
import ctypes
import enum
import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from rocm_ep._base import paths
from rocm_ep._base.errors import CompileError

LIBRARY_VARIABLE = "ROCM_EP_HIP_LIBRARY"

_ROOT = Path("/")
_FIELDS = 6


class Origin(enum.IntEnum):
    """In order of preference, as in providers/rocm/installs.h."""

    LOADED = 0
    NAMED = 1
    TORCH = 2
    ROCM_SDK = 3
    ROCM_PATH = 4
    LOADER_VARIABLE = 5
    CONDA = 6
    OPT = 7
    SYSTEM = 8


@dataclass(frozen=True)
class Install:
    origin: Origin
    version: str  # HIP's, as far as the files tell
    folder: Path
    runtime: Path | None
    hiprtc: Path | None
    comgr: Path | None


def list_installs() -> list[Install]:
    """The best comes first. It loads none of them."""
    return _search(lists_all=True)


def find_loaded_install() -> Install | None:
    """That of the HIP runtime which this process holds."""
    return next((install for install in _search(lists_all=False) if install.origin is Origin.LOADED), None)


def find_compiling_install() -> Install | None:
    """The runtime's own or, if that has no hipRTC, the best that has."""
    return next((install for install in _search(lists_all=False) if install.hiprtc), None)


def variables_for_child() -> dict[str, str]:
    """They give a child this process's ROCm, which the application may have loaded from anywhere."""
    loaded = find_loaded_install()
    return {LIBRARY_VARIABLE: str(loaded.runtime)} if loaded else {}


def share_package_folders() -> None:
    """Tells the provider where Python imports from. Call it before the provider loads its runtime."""
    folders = [os.fsencode(entry) for entry in sys.path if isinstance(entry, str)]
    with contextlib.suppress(CompileError):  # the host that loads the provider says so
        _load().rocm_ep_set_package_folders((ctypes.c_char_p * len(folders))(*folders), ctypes.c_size_t(len(folders)))


def _search(lists_all: bool) -> list[Install]:
    share_package_folders()
    text = ctypes.c_void_p()
    size = _load().rocm_ep_list_installs(os.fsencode(_ROOT), ctypes.c_bool(lists_all), ctypes.byref(text))
    fields = os.fsdecode(ctypes.string_at(text, size)).split("\0")[:-1]
    records = (fields[start : start + _FIELDS] for start in range(0, len(fields), _FIELDS))
    return [
        Install(Origin(int(origin)), version, Path(folder), *(Path(file) if file else None for file in files))
        for origin, version, folder, *files in records
    ]


@functools.cache
def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(paths.library_dir() / "librocm_ep_rocm.so"))
        library.rocm_ep_list_installs.restype = ctypes.c_size_t
    except (OSError, AttributeError) as error:
        raise CompileError(f"The library that finds ROCm could not be loaded: {error}. Reinstall rocm-ep.") from error
    return library
