"""The disk cache. It only ever saves time: whatever goes wrong with it is a miss."""

import contextlib
import functools
import hashlib
import logging
import mmap
import os
import struct
import tempfile
import time
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_log = logging.getLogger("rocm_ep")

# It follows the data, which therefore starts on a page: magic, length, stamp, checksum, checksum of the samples.
_TRAILER = struct.Struct("<8sQQII")
_MAGIC = b"rocmep01"

# A checksum of 200 MB would double a warm start. So a large entry is only sampled, provided that
# its modification time is still the stamp that we gave it: any later write moves that.
_LARGE_BYTES = 4 << 20
_SAMPLES = 64
_SAMPLE_BYTES = 4096


def cache_dir() -> Path:
    """The cache's folder, which may not exist yet."""
    if chosen := os.environ.get("ROCM_EP_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (Path's raises where there is no home)
    for base in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):  # noqa: PTH111
        if Path(base).is_absolute():
            return Path(base, "rocm-ep")
    return Path(tempfile.gettempdir(), f"rocm-ep-{os.geteuid()}")


def read_entry(kind: str, key: str) -> memoryview | None:
    """What was stored, read-only, or None. A large entry is mapped, and stays valid if it is replaced."""
    try:
        with _entry_path(kind, key).open("rb") as file:
            status = os.fstat(file.fileno())
            # Entries hold code that we run.
            if status.st_uid not in (0, os.geteuid()):
                _warn_once(cache_dir(), "it holds another user's files")
                return None
            large = status.st_size > _LARGE_BYTES
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read())
    except OSError:
        return None
    if len(content) < _TRAILER.size:
        return None
    data = content[: -_TRAILER.size]
    magic, length, stamp, checksum, sampled = _TRAILER.unpack(content[-_TRAILER.size :])
    if magic != _MAGIC or length != len(data):
        return None
    if large and status.st_mtime == stamp:
        return data if _sampled_checksum(data) == sampled else None
    return data if zlib.crc32(data) == checksum else None


def write_entry(kind: str, key: str, data: "ReadableBuffer") -> None:
    """Store `data`. Readers see the old entry or the new one, never a part."""
    path = _entry_path(kind, key)
    try:
        _make_private_folder(path.parent)
        _replace(path, memoryview(data).cast("B"))
    except OSError as error:
        _warn_once(cache_dir(), error.strerror)


def _entry_path(kind: str, key: str) -> Path:
    return cache_dir() / kind / hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


def _make_private_folder(folder: Path) -> None:
    # mkdir(parents=True) would give the parents the default mode.
    if not folder.parent.exists():
        _make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def _replace(path: Path, data: memoryview) -> None:
    stamp = int(time.time()) // 2 * 2 - 2  # past, and exact on file systems that count in two seconds
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.write(_TRAILER.pack(_MAGIC, len(data), stamp, zlib.crc32(data), _sampled_checksum(data)))
        os.utime(partial, (time.time(), stamp))
        Path(partial).replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            Path(partial).unlink()
        raise


def _sampled_checksum(data: memoryview) -> int:
    checksum = 0
    for start in range(0, len(data), max(_SAMPLE_BYTES, len(data) // _SAMPLES)):
        checksum = zlib.crc32(data[start : start + _SAMPLE_BYTES], checksum)
    return checksum


@functools.cache
def _warn_once(folder: Path, cause: str | None) -> None:
    _log.warning(
        "The cache in %s cannot be used (%s), so models are compiled on every start. "
        "Set ROCM_EP_CACHE_DIR to a writable folder of your own.",
        folder,
        cause,
    )
