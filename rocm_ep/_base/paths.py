"""Where the files that are not Python live, in a checkout and in an installed wheel."""

import functools
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


@functools.cache
def _data_root() -> Path:
    """A wheel's _data folder mirrors the checkout's root."""
    packaged = _PACKAGE / "_data"
    return packaged if packaged.is_dir() else _PACKAGE.parent


def kernels_dir() -> Path:
    return _data_root() / "kernels"


def models_dir() -> Path:
    return _data_root() / "models"


def include_dir() -> Path:
    """The folder of rocm_ep_provider.h."""
    return _data_root() / "providers" / "include"


def get_include() -> str:
    """The folder of the C headers: rocm_ep_provider.h for a provider, and rocm_ep_dnn.h for an extension."""
    return str(include_dir())


def emulator_dir() -> Path:
    """providers/emulator, of which a wheel has only the headers."""
    return _data_root() / "providers" / "emulator"


@functools.cache
def library_dir() -> Path:
    """The folder of our shared libraries. It does not exist in a checkout that was never installed."""
    # Python may be imported from a checkout, while the libraries are wherever pip put them.
    candidates = [_PACKAGE / "_lib", *(Path(entry).absolute() / "rocm_ep" / "_lib" for entry in sys.path)]
    return next((folder for folder in candidates if folder.is_dir()), candidates[0])
