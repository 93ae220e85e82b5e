"""Python and its packages."""

import importlib
import platform
import re
from collections.abc import Iterator
from importlib import metadata

from rocm_ep._base.isolation import Worker, WorkerError
from rocm_ep._tools.doctor.findings import Diagnosis, ok, problem, warning

_SHOWN = ("rocm-ep", "numpy", "onnx", "hip-python", "cuda-bindings", "rocm-sdk-core", "torch")
_OLDEST_FOR_THE_PLUGIN = (1, 30)
_IMPORT_SECONDS = 120


def check_system() -> Iterator[Diagnosis]:
    try:
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        system = platform.system()
    yield ok(
        "System", f"{system}, kernel {platform.release()}, {platform.machine()}, Python {platform.python_version()}"
    )
    yield ok("Packages", ", ".join(f"{name} {version}" for name in _SHOWN if (version := _version_of(name))))


def check_onnxruntime(worker: Worker) -> Diagnosis:
    """Its builds have different names and the same files, so each overwrites parts of the last."""
    builds = {package.name: package.version for package in metadata.distributions() if _is_onnxruntime(package)}
    listed = " and ".join(f"{name} {version}" for name, version in sorted(builds.items()))
    removal = f"`pip uninstall -y {' '.join(sorted(builds))}`, then " * bool(builds)
    reinstall = f"Run {removal}`pip install onnxruntime`."
    if len(builds) > 1:
        return problem("onnxruntime", f"{listed} have overwritten each other's files", reinstall)
    try:
        version = worker.call(_import_version, "onnxruntime", timeout=_IMPORT_SECONDS)
    except WorkerError as error:
        return problem("onnxruntime", f"it cannot be imported. {error}", reinstall)
    if tuple(map(int, re.findall("[0-9]+", version)[:2])) < _OLDEST_FOR_THE_PLUGIN:
        text = f"{listed or version} is too old for rocm_ep.register() and `rocm-ep exec`"
        return warning("onnxruntime", text, reinstall)
    return ok("onnxruntime", listed or version)


def _import_version(module: str) -> str:
    return str(importlib.import_module(module).__version__)


def _is_onnxruntime(package: metadata.Distribution) -> bool:
    return "\nonnxruntime/__init__.py," in f"\n{package.read_text('RECORD') or ''}"


def _version_of(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
