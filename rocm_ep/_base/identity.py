"""What tells one installation from another, for the cache's keys. It imports none of the packages that it names."""

import functools
import hashlib
import importlib.util
import os
import re
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent.parent

# They give operators their schemas and function bodies, infer types, and fold constants.
_DEPENDENCIES = ("ml_dtypes", "numpy", "onnx", "onnxruntime")


def digest_sources(folder: Path, suffix: str) -> str:
    """A digest of the files below `folder` that end in `suffix`, and of where in it they are."""
    digest = hashlib.sha256()
    for path in sorted(map(os.fspath, folder.rglob(f"*{suffix}"))):
        name = os.fsencode(path.removeprefix(os.fspath(folder)))
        digest.update(name + b"\0" + hashlib.sha256(Path(path).read_bytes()).digest())
    return digest.hexdigest()


@functools.cache
def dependency_versions() -> tuple[str, ...]:
    """Python's version, and those of the packages that have a part in reading or compiling a model."""
    return (sys.version, *map(_installed_version, _DEPENDENCIES))


def _installed_version(package: str) -> str:
    """From the name of its metadata's folder, since importlib.metadata is slow to import."""
    try:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            return ""
        origin = Path(spec.origin)
        metadata = re.compile(rf"{package}(_\w+)?-.+\.(dist|egg)-info")  # such as onnxruntime_gpu
        names = sorted(filter(metadata.fullmatch, os.listdir(origin.parent.parent)))  # noqa: PTH208 (faster)
        status = origin.stat()
    except (ImportError, OSError, ValueError):
        return ""
    return " ".join(names) or f"{status.st_size} {status.st_mtime_ns}"  # a build that was never installed has none
