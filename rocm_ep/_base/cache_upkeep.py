"""Lists, bounds and clears the cache's folder. It touches only files that are named as the cache names them."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DEFAULT_LIMIT_BYTES = 10 << 30
ENTRY_SUFFIX = ".entry"
PARTIAL_PREFIX = ".rocm-ep-partial-"

_LIMIT_FILE = "rocm-ep-limit"
_OURS = re.compile(rf"[0-9a-f]{{64}}{re.escape(ENTRY_SUFFIX)}|{re.escape(PARTIAL_PREFIX)}\w+")
_ABANDONED_SECONDS = 3600
_BLOCK_BYTES = 4096
# These are large, and take seconds to make again where kernels take minutes. An earlier version's plans hold weights.
_KINDS_EVICTED_FIRST = ("weights", "plans", "graphs")
_FORGOTTEN_SECONDS = 30 * 24 * 3600  # or the kernels of compilers long gone would in time leave no room for weights


@dataclass(frozen=True)
class StoredFile:
    path: Path
    size: int  # as the disk counts it
    last_used: float

    @property
    def kind(self) -> str:
        return self.path.parent.name

    @property
    def is_partial(self) -> bool:
        return self.path.name.startswith(PARTIAL_PREFIX)

    @property
    def is_evicted_last(self) -> bool:
        return self.kind not in _KINDS_EVICTED_FIRST and time.time() - self.last_used < _FORGOTTEN_SECONDS


def size_on_disk(length: int) -> int:
    return -(-length // _BLOCK_BYTES) * _BLOCK_BYTES


def list_files(folder: Path) -> Iterator[StoredFile]:
    """Other processes may add and remove files meanwhile."""
    for kind in _scan(folder):
        if kind.is_dir(follow_symlinks=False):
            yield from list_kind(Path(kind.path))


def list_kind(folder: Path) -> Iterator[StoredFile]:
    for file in _scan(folder):
        if _OURS.fullmatch(file.name):
            with contextlib.suppress(OSError):
                status = file.stat(follow_symlinks=False)
                yield StoredFile(Path(file.path), size_on_disk(status.st_size), status.st_atime)


def read_limit(folder: Path) -> int:
    try:
        return max(int((folder / _LIMIT_FILE).read_text()), 0)
    except (OSError, ValueError):
        return DEFAULT_LIMIT_BYTES


def write_limit(folder: Path, limit_bytes: int) -> None:
    (folder / _LIMIT_FILE).write_text(f"{limit_bytes}\n")


def trim(folder: Path, limit_bytes: int) -> None:
    """Removes what killed writers left, and then the entries longest unused, weights before kernels.

    A reader keeps what it has open.
    """
    files = sorted(list_files(folder), key=lambda file: (file.is_evicted_last, file.last_used))
    total, now = sum(file.size for file in files), time.time()
    for file in files:
        if now - file.last_used > _ABANDONED_SECONDS if file.is_partial else total > limit_bytes:
            with contextlib.suppress(OSError):
                file.path.unlink(missing_ok=True)
                total -= file.size


def clear(folder: Path) -> None:
    for file in list_files(folder):
        file.path.unlink(missing_ok=True)


def _scan(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
