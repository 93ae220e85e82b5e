"""Reads and updates the tuning files. They lie in the cache's folder, which never trims or clears them."""

import fcntl
import functools
import logging
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rocm_ep._base import cache
from rocm_ep._base.errors import Error
from rocm_ep._compiler.tuning_file.records import DamagedError, NewerFormatError, Record, decode, encode

_MOST_BYTES = 16 << 20

_log = logging.getLogger("rocm_ep")


class UnwritableError(Error):
    """The tuning file cannot be updated."""


def folder() -> Path:
    return cache.cache_dir() / "tuning"


def path_for(target: str) -> Path:
    return folder() / f"{target}.json"


def read_records(target: str) -> tuple[Record, ...]:
    """A file that cannot be used costs only speed, so it counts as empty, with a warning."""
    path = path_for(target)
    try:
        return _read(path, target)
    except NewerFormatError as error:
        _warn_once(path, str(error), "Upgrade rocm-ep, or move the file away.")
    except DamagedError as error:
        _warn_once(path, str(error), "Delete it, or replace it by running `rocm-ep tune`.")
    except OSError as error:
        _warn_once(path, error.strerror, "Check its permissions.")
    return ()


def check_writable(target: str) -> None:
    """Before minutes are spent on what could not be kept."""
    with _updating(target):
        pass


def add_records(target: str, records: Iterable[Record]) -> None:
    """Each replaces any of the same product and rows. Readers see the old file or the new one, never a part."""
    path = path_for(target)
    with _updating(target) as earlier:
        merged = {(record.product, record.rows): record for record in (*earlier, *records)}
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            file.write(encode(target, merged.values()))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def _updating(target: str) -> Iterator[tuple[Record, ...]]:
    """Holds the target's lock, which the kernel releases if the process dies. Gives the records so far."""
    path = path_for(target)
    try:
        cache.make_private_folder(path.parent)
        with path.with_suffix(".lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield _read_or_set_aside(path, target)
    except NewerFormatError as error:
        raise UnwritableError(f"{path} cannot be updated: {error}. Upgrade rocm-ep, or move the file away.") from None
    except OSError as error:
        raise UnwritableError(
            f"{path} cannot be updated ({error.strerror}). Set ROCM_EP_CACHE_DIR to a writable folder of your own."
        ) from error


def _read_or_set_aside(path: Path, target: str) -> tuple[Record, ...]:
    try:
        return _read(path, target)
    except NewerFormatError:
        raise
    except DamagedError as error:
        kept = path.replace(path.with_suffix(".damaged"))
        _log.warning("%s cannot be used: %s. It is now %s, and a new one is started.", path, error, kept.name)
        return ()


def _read(path: Path, target: str) -> tuple[Record, ...]:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_BYTES:
                raise DamagedError("it is not a tuning file")
            return decode(target, file.read())
    except (FileNotFoundError, NotADirectoryError):
        return ()


@functools.cache
def _warn_once(path: Path, cause: str | None, remedy: str) -> None:
    _log.warning("The tuning file %s cannot be used: %s. The default tilings are used. %s", path, cause, remedy)
