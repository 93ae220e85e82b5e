"""The disk cache. It only ever saves time: whatever goes wrong with it is a miss."""

import contextlib
import fcntl
import functools
import hashlib
import logging
import mmap
import os
import stat
import struct
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rocm_ep._base import cache_upkeep as upkeep

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_log = logging.getLogger("rocm_ep")

# It follows the data, which therefore starts on a page: magic, name, length, stamp, checksum, checksum of the samples.
# The name keeps one entry from passing for another.
_TRAILER = struct.Struct("<8s32sQQII")
_MAGIC = b"rocmep02"

# A checksum of 200 MB would double a warm start. So a large entry is only sampled, provided that
# its modification time is still the stamp that we gave it: any later write moves that.
_LARGE_BYTES = 4 << 20
_SAMPLES = 64
_SAMPLE_BYTES = 4096

_USE_RESOLUTION_SECONDS = 60
_ROOM_FRACTION = 32

_room: dict[tuple[Path, int], int] = {}  # by folder and limit: what this process may write before it looks again
_unstored_kinds: set[str] = set()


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
    path = _entry_path(kind, key)
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not _is_trusted(status):
                return None
            large = status.st_size > _LARGE_BYTES
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read())
            _note_use(file.fileno(), status)
    except OSError:
        return None
    if len(content) < _TRAILER.size:
        return None
    data = content[: -_TRAILER.size]
    magic, name, length, stamp, checksum, sampled = _TRAILER.unpack(content[-_TRAILER.size :])
    if (magic, name, length) != (_MAGIC, bytes.fromhex(path.stem), len(data)):
        return None
    if large and status.st_mtime == stamp:
        return data if _sampled_checksum(data) == sampled else None
    return data if zlib.crc32(data) == checksum else None


def write_entry(kind: str, key: str, data: "ReadableBuffer") -> None:
    """Store `data`, if it is within the limit. Readers see the old entry or the new one, never a part."""
    folder, path, content = cache_dir(), _entry_path(kind, key), memoryview(data).cast("B")
    limit, size = upkeep.read_limit(folder), upkeep.size_on_disk(len(content) + _TRAILER.size)
    if kind in _unstored_kinds or not limit:
        return
    if size > limit:
        _warn_of_size(folder, limit)
        return
    try:
        make_private_folder(path.parent)
        _make_room(folder, size, limit)
        _replace(path, content)
    except OSError as error:
        _warn_once(folder, error.strerror)


@contextlib.contextmanager
def taking_turns(kind: str) -> Iterator[None]:
    """So that of many processes that start at once, one makes an entry and the others find it."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # then each does the work for itself
            make_private_folder(cache_dir() / kind)
            folder = os.open(cache_dir() / kind, os.O_RDONLY | os.O_DIRECTORY)
            held.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            held.callback(fcntl.flock, folder, fcntl.LOCK_UN)  # a child forked meanwhile would keep it
        yield


def stop_storing(*kinds: str) -> None:
    """For a process whose many throwaway models would push out what is worth keeping."""
    _unstored_kinds.update(kinds)


def make_private_folder(folder: Path) -> None:
    # mkdir(parents=True) would give the parents the default mode.
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def _entry_path(kind: str, key: str) -> Path:
    name = hashlib.sha256(f"{kind}/{key}".encode(errors="surrogatepass")).hexdigest()
    return cache_dir() / kind / (name + upkeep.ENTRY_SUFFIX)


def _is_trusted(status: os.stat_result) -> bool:
    """Entries hold code that we run."""
    if status.st_uid not in (0, os.geteuid()):
        _warn_once(cache_dir(), "it holds another user's files")
        return False
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        _warn_once(cache_dir(), "other users may write its files")
        return False
    return stat.S_ISREG(status.st_mode)


def _note_use(descriptor: int, status: os.stat_result) -> None:
    """Many file systems keep no time of access unless they are told it."""
    if time.time() - status.st_atime > _USE_RESOLUTION_SECONDS:
        with contextlib.suppress(OSError):
            os.utime(descriptor, ns=(time.time_ns(), status.st_mtime_ns))


def _make_room(folder: Path, size: int, limit: int) -> None:
    """Listing the folder is slow, so each time room is made for some later entries too."""
    room = _room.get((folder, limit), 0)
    if size > room:
        room = max(size, limit // _ROOM_FRACTION)
        upkeep.trim(folder, limit - room)
    _room[folder, limit] = room - size


def _replace(path: Path, data: memoryview) -> None:
    stamp = int(time.time()) // 2 * 2 - 2  # past, and exact on file systems that count in two seconds
    checksums = zlib.crc32(data), _sampled_checksum(data)
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=upkeep.PARTIAL_PREFIX)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.write(_TRAILER.pack(_MAGIC, bytes.fromhex(path.stem), len(data), stamp, *checksums))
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


@functools.cache
def _warn_of_size(folder: Path, limit: int) -> None:
    _log.warning(
        "A model is larger than the %.3g GiB that the cache in %s may hold, so it is planned on every start. "
        "Allow more with `rocm-ep cache --limit SIZE`.",
        limit / 2**30,
        folder,
    )
