"""The disk cache. It only ever saves time: whatever goes wrong with it is a miss."""

import contextlib
import fcntl
import functools
import hashlib
import logging
import os
import stat
import struct
import tempfile
import time
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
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
_READ_BYTES = 4 << 20

_USE_RESOLUTION_SECONDS = 60
_ROOM_FRACTION = 32

_room: dict[tuple[Path, int], int] = {}  # by folder and limit: what this process may write before it looks again
_unstored_kinds: set[str] = set()

Read = Callable[[int, int], bytes | memoryview]  # from an offset, at most so many bytes


class OpenEntry:
    """An entry's file, whose data starts at offset 0. It stays readable if it is evicted or replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self.descriptor).atexit = False  # a thread may load a model during exit
        with contextlib.suppress(OSError):  # so that a peek is no use; only the owner may ask
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_NONBLOCK | os.O_NOATIME)
        self.status = os.fstat(self.descriptor)
        self.size = self.status.st_size - _TRAILER.size

    @property
    def names(self) -> tuple[str, str]:
        """Paths that open it, from any process. The second survives an eviction, for as long as this object does."""
        return str(self.path), f"/proc/{os.getpid()}/fd/{self.descriptor}"

    def read(self, offset: int, size: int) -> bytes:
        """Raises OSError if the file was written to since it was opened."""
        data = _read_file(self.descriptor, offset, size)
        now = os.fstat(self.descriptor)
        if (len(data), now.st_size, now.st_mtime_ns) != (size, self.status.st_size, self.status.st_mtime_ns):
            raise OSError(f"{self.path} has changed")
        return data


def cache_dir() -> Path:
    """The cache's folder, which may not exist yet."""
    if chosen := os.environ.get("ROCM_EP_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (Path's raises where there is no home)
    for base in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):  # noqa: PTH111
        if Path(base).is_absolute():
            return Path(base, "rocm-ep")
    return Path(tempfile.gettempdir(), f"rocm-ep-{os.geteuid()}")


def read_entry(kind: str, key: str) -> memoryview | None:
    """A read-only copy of what was stored, or None."""
    with contextlib.suppress(OSError):
        if entry := _open_trusted(_entry_path(kind, key)):
            content = memoryview(entry.read(0, entry.status.st_size))
            if _is_intact(entry, lambda offset, size: content[offset : offset + size], len(content)):
                _note_use(entry)
                return content[: entry.size]
    return None


def open_entry(kind: str, key: str) -> OpenEntry | None:
    """As `read_entry`, for data that is too large to have in memory."""
    with contextlib.suppress(OSError):
        if (entry := _open_trusted(_entry_path(kind, key))) and _is_intact(entry, entry.read, _READ_BYTES):
            _note_use(entry)
            return entry
    return None


def peek_at_entries(kind: str) -> Iterator[Read]:
    """Reads each entry of a kind, unchecked, to learn its key. That does not count as a use."""

    def read(entry: OpenEntry, offset: int, size: int) -> bytes:
        try:
            return entry.read(offset, size)
        except OSError:
            return b""

    for file in upkeep.list_kind(cache_dir() / kind):
        with contextlib.suppress(OSError):
            if not file.is_partial and (entry := _open_trusted(file.path)):
                yield functools.partial(read, entry)


def write_entry(
    kind: str, key: str, *pieces: "ReadableBuffer", replace: bool = True, confirm: Callable[[], None] = lambda: None
) -> None:
    """Stores the pieces as one, if that is within the limit. Readers see the old entry or the new one, never a part.

    Unless `replace`, a sound entry stays, even one that another process finished meanwhile. `confirm` raises if
    the pieces have changed while they were written, as views of a mapped file can.
    """
    folder, path, views = cache_dir(), _entry_path(kind, key), [memoryview(piece).cast("B") for piece in pieces]
    limit, size = upkeep.read_limit(folder), upkeep.size_on_disk(sum(map(len, views)) + _TRAILER.size)
    if not is_storing(kind):
        return
    if size > limit:
        _warn_of_size(folder, limit)
        return
    try:
        make_private_folder(path.parent)
        _make_room(folder, size, limit)
        with _written_beside(path, views) as partial:
            confirm()
            if replace or not open_entry(kind, key):
                partial.replace(path)
    except OSError as error:
        confirm()  # the cache may not be at fault
        _warn_once(folder, error.strerror)


def reserve(lengths: Sequence[int]) -> None:
    """Makes room for entries that will be written side by side, and so cannot see each other."""
    folder, size = cache_dir(), sum(upkeep.size_on_disk(length + _TRAILER.size) for length in lengths)
    limit = upkeep.read_limit(folder)
    _make_room(folder, size, limit)
    _room[folder, limit] += size


def is_storing(kind: str) -> bool:
    return kind not in _unstored_kinds and upkeep.read_limit(cache_dir()) > 0


def can_keep(size: int) -> bool:
    """Whether so many bytes of a model's entries fit beside the kernels, which they never evict. It warns if not."""
    folder = cache_dir()
    limit = upkeep.read_limit(folder)
    kernels = sum(file.size for file in upkeep.list_files(folder) if file.is_evicted_last)
    if size + kernels + limit // _ROOM_FRACTION > limit:
        _warn_of_size(folder, limit)
        return False
    return True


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


def _open_trusted(path: Path) -> OpenEntry | None:
    entry = OpenEntry(path)
    return entry if _is_trusted(entry.status) and entry.size >= 0 else None


def _is_intact(entry: OpenEntry, read: Read, step: int) -> bool:
    """It reads at most `step` bytes at a time."""
    magic, name, length, stamp, checksum, sampled = _TRAILER.unpack(read(entry.size, _TRAILER.size))
    if (magic, name, length) != (_MAGIC, bytes.fromhex(entry.path.stem), entry.size):
        return False
    if entry.status.st_size > _LARGE_BYTES and entry.status.st_mtime == stamp:
        return bool(_sampled_checksum(read, length) == sampled)
    return bool(_checksum(read(start, min(step, length - start)) for start in range(0, length, step)) == checksum)


def _is_trusted(status: os.stat_result) -> bool:
    """Entries hold code that we run."""
    if status.st_uid not in (0, os.geteuid()):
        _warn_once(cache_dir(), "it holds another user's files")
        return False
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        _warn_once(cache_dir(), "other users may write its files")
        return False
    return stat.S_ISREG(status.st_mode)


def _note_use(entry: OpenEntry) -> None:
    """Many file systems keep no time of access unless they are told it."""
    if time.time() - entry.status.st_atime > _USE_RESOLUTION_SECONDS:
        with contextlib.suppress(OSError):
            os.utime(entry.descriptor, ns=(time.time_ns(), entry.status.st_mtime_ns))


def _make_room(folder: Path, size: int, limit: int) -> None:
    """Listing the folder is slow, so each time room is made for some later entries too."""
    room = _room.get((folder, limit), 0)
    if size > room:
        room = max(size, limit // _ROOM_FRACTION)
        upkeep.trim(folder, limit - room)
    _room[folder, limit] = room - size


@contextlib.contextmanager
def _written_beside(path: Path, pieces: Sequence[memoryview]) -> Iterator[Path]:
    """Gives a whole entry for `path`, under another name. It is removed unless it has been renamed."""
    stamp = int(time.time()) // 2 * 2 - 2  # past, and exact on file systems that count in two seconds
    length = sum(map(len, pieces))
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=upkeep.PARTIAL_PREFIX)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            checksums = _checksum(pieces), _sampled_checksum(functools.partial(_read_file, descriptor), length)
            file.write(_TRAILER.pack(_MAGIC, bytes.fromhex(path.stem), length, stamp, *checksums))
        os.utime(partial, (time.time(), stamp))
        yield Path(partial)
    finally:
        with contextlib.suppress(OSError):
            Path(partial).unlink()


def _read_file(descriptor: int, offset: int, size: int) -> bytes:
    pieces = []
    while size and (piece := os.pread(descriptor, size, offset)):  # one call gives at most 2 GiB
        pieces.append(piece)
        offset, size = offset + len(piece), size - len(piece)
    return b"".join(pieces)


def _checksum(pieces: Iterable[bytes | memoryview]) -> int:
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return checksum


def _sampled_checksum(read: Read, length: int) -> int:
    starts = range(0, length, max(_SAMPLE_BYTES, length // _SAMPLES))
    return _checksum(read(start, min(_SAMPLE_BYTES, length - start)) for start in starts)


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
        "A model does not fit in the %.3g GiB that the cache in %s may hold, so it is planned on every start. "
        "Allow more with `rocm-ep cache --limit SIZE`.",
        limit / 2**30,
        folder,
    )
