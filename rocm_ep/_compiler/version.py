"""Tells one compiler from another, so that nothing which another one cached is used."""

import functools
import hashlib
from pathlib import Path

from rocm_ep._base import paths

_STAGES = ("_compiler", "_plan")


@functools.cache
def compiler_version() -> str:
    """A digest of the source that decides what a plan holds."""
    package = Path(__file__).parent.parent
    files = [path for stage in _STAGES for path in sorted((package / stage).rglob("*.py"))]
    digest = hashlib.sha256()
    for path in (package / "_base" / "targets.py", *files, *sorted(paths.kernels_dir().rglob("*.cuh"))):
        digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()
