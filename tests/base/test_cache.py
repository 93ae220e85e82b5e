import errno
import hashlib
import logging
import os
import stat
import struct
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rocm_ep._base import cache, cache_upkeep
from rocm_ep._base.cache import cache_dir, read_entry, write_entry

LARGE = 9 << 20


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "new" / "cache"))
    return tmp_path / "new" / "cache"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_the_folder_is_chosen_at_each_use(folder, tmp_path, monkeypatch):
    assert cache_dir() == folder
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_dir() == tmp_path / "xdg/rocm-ep"
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_dir() == tmp_path / ".cache/rocm-ep"


@pytest.mark.parametrize("size", [0, 1, 5000, LARGE])
def test_gives_back_what_was_stored(size):
    data = os.urandom(size)
    write_entry("plans", "../a key", data)
    assert bytes(read_entry("plans", "../a key")) == data
    assert read_entry("plans", "another") is None
    assert read_entry("kernels", "../a key") is None


def test_stores_any_buffer():
    array = np.arange(12, dtype=np.float32).reshape(3, 4)
    write_entry("plans", "key", array)
    assert bytes(read_entry("plans", "key")) == array.tobytes()


def test_is_private(folder):
    write_entry("plans", "key", b"data")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *sorted(folder.rglob("*")))]
    assert modes == [0o700, 0o700, 0o600]


def test_another_users_entry_is_a_miss(folder, monkeypatch):
    write_entry("plans", "key", b"data")
    if os.geteuid() == 0:
        os.chown(files_in(folder)[0], 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert read_entry("plans", "key") is None


@pytest.mark.parametrize("size", [5000, LARGE])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: content[1:],
        lambda content: content[: len(content) // 2],
        lambda content: content[:4500] + bytes([content[4500] ^ 1]) + content[4501:],  # between two samples
    ],
    ids=["emptied", "end cut", "start cut", "halved", "one bit"],
)
def test_a_damaged_entry_is_a_miss(folder, size, damage):
    write_entry("plans", "key", os.urandom(size))
    (path,) = files_in(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert read_entry("plans", "key") is None


def test_pages_lost_in_a_crash_are_a_miss(folder):
    write_entry("plans", "key", os.urandom(LARGE))
    (path,) = files_in(folder)
    written = path.stat().st_mtime
    with path.open("r+b") as file:
        file.seek(LARGE // 2)
        file.write(bytes(1 << 20))
    os.utime(path, (written, written))
    assert read_entry("plans", "key") is None


def test_a_large_entry_is_read_in_full_only_once_it_was_touched(folder, monkeypatch):
    write_entry("plans", "key", os.urandom(LARGE))
    checked = []
    crc32 = cache.zlib.crc32
    monkeypatch.setattr(cache.zlib, "crc32", lambda data, *seed: checked.append(len(data)) or crc32(data, *seed))
    assert read_entry("plans", "key") is not None
    assert 0 < sum(checked) < LARGE / 16
    files_in(folder)[0].touch()
    assert read_entry("plans", "key") is not None
    assert checked[-1] == LARGE


def test_a_large_entry_outlives_its_replacement():
    write_entry("plans", "key", b"a" * LARGE)
    first = read_entry("plans", "key")
    write_entry("plans", "key", b"b")
    assert bytes(first) == b"a" * LARGE
    assert bytes(read_entry("plans", "key")) == b"b"


def test_readers_never_see_a_write_in_progress(folder):
    versions = [bytes([index]) * (100_000 + index) for index in range(4)]

    def write_and_read(index):
        write_entry("plans", "key", versions[index % 4])
        return bytes(read_entry("plans", "key"))

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, range(100))) <= set(versions)
    assert len(files_in(folder)) == 1


def test_an_unwritable_folder_costs_one_line(folder, caplog):
    folder.parent.write_text("a file, which stops root too")
    for key in "abc":
        write_entry("plans", key, b"data")
        assert read_entry("plans", key) is None
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert str(folder) in record.getMessage()
    assert "ROCM_EP_CACHE_DIR" in record.getMessage()


def test_a_full_disk_keeps_the_old_entry_and_leaves_no_litter(folder, caplog, monkeypatch):
    write_entry("plans", "key", b"old")

    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "utime", fail)
    write_entry("plans", "key", b"new")
    write_entry("plans", "other", b"new")
    assert bytes(read_entry("plans", "key")) == b"old"
    assert len(files_in(folder)) == 1
    assert ["No space left" in message for message in caplog.messages] == [True]


def test_an_entry_cannot_pass_for_another(folder):
    write_entry("plans", "first", b"1")
    (first,) = files_in(folder)
    write_entry("plans", "second", b"2")
    (second,) = set(files_in(folder)) - {first}
    first.replace(second)
    assert read_entry("plans", "second") is None


def test_an_entry_that_others_may_write_is_replaced(folder):
    write_entry("plans", "key", b"data")
    files_in(folder)[0].chmod(0o666)
    assert read_entry("plans", "key") is None
    write_entry("plans", "key", b"data")
    assert read_entry("plans", "key") == b"data"


def test_a_pipe_in_an_entrys_place_is_a_miss(folder):
    write_entry("plans", "key", b"data")
    (path,) = files_in(folder)
    path.unlink()
    os.mkfifo(path, 0o600)
    assert read_entry("plans", "key") is None


def test_the_cache_is_bounded_and_keeps_what_is_used(folder, monkeypatch):
    monkeypatch.setattr(cache, "_USE_RESOLUTION_SECONDS", 0)
    folder.mkdir(parents=True)
    cache_upkeep.write_limit(folder, 1 << 20)
    for number in range(100):
        write_entry("plans", str(number), bytes(10_000 + 997 * number))
        assert read_entry("plans", "0") is not None
        assert sum(path.stat().st_size for path in files_in(folder)) <= 1 << 20
    kept = [number for number in range(100) if read_entry("plans", str(number))]
    assert kept == [0, *range(kept[1], 100)]
    assert len(kept) >= 8


def test_an_entry_beyond_the_limit_costs_one_line_and_no_other_entry(folder, caplog):
    write_entry("plans", "small", b"data")
    cache_upkeep.write_limit(folder, 1 << 20)
    for key in "ab":
        write_entry("plans", key, bytes(2 << 20))
    assert (read_entry("plans", "small"), read_entry("plans", "a")) == (b"data", None)
    assert ["--limit" in message for message in caplog.messages] == [True]


def test_what_a_killed_writer_left_is_never_read_and_goes_in_time(folder):
    killed = (
        "import os; from rocm_ep._base.cache import *; "
        "os.utime = lambda *_: os._exit(9); write_entry('plans', 'k', b'1')"
    )
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    (partial,) = files_in(folder)
    assert read_entry("plans", "k") is None
    cache_upkeep.trim(folder, 0)
    assert partial.exists()  # for all that we know, it is still being written
    os.utime(partial, (time.time() - 7200,) * 2)
    write_entry("plans", "k", b"2")
    assert not partial.exists()


def test_many_processes_write_read_and_evict_at_once(folder):
    folder.mkdir(parents=True)
    cache_upkeep.write_limit(folder, 300_000)
    code = """if True:
        import random
        from rocm_ep._base.cache import read_entry, write_entry
        hits = 0
        for _ in range(300):
            key = random.randrange(20)
            content = bytes([key]) * (20_000 + key)
            if (entry := read_entry("plans", str(key))) is None:
                write_entry("plans", str(key), content)
            hits += entry is not None
            assert entry is None or entry == content
        assert hits"""
    processes = [subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) for _ in range(6)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [(b"", 0)] * 6
    assert not [file for file in cache_upkeep.list_files(folder) if file.is_partial]


def last_used(folder, kind, days_ago):
    (path,) = (folder / kind).iterdir()
    os.utime(path, (time.time() - days_ago * 86400, path.stat().st_mtime))


def test_weights_and_plans_go_before_kernels_unless_those_are_long_forgotten(folder):
    ages = {"self-tests": 40, "plans": 2, "weights": 1, "kernels": 20, "images": 10}
    for kind, days in ages.items():
        write_entry(kind, "key", b"data")
        last_used(folder, kind, days)
    for left in reversed(range(len(ages))):
        cache_upkeep.trim(folder, left * 4096)
        assert {file.kind for file in cache_upkeep.list_files(folder)} == set(list(ages)[len(ages) - left :])


def test_a_peek_is_not_a_use(folder):
    write_entry("weights", "key", b"da", b"ta")
    last_used(folder, "weights", 2)
    assert [read(0, 4) for read in cache.peek_at_entries("weights")] == [b"data"]
    assert time.time() - files_in(folder)[0].stat().st_atime > 86400
    assert cache.open_entry("weights", "key").size == 4
    assert time.time() - files_in(folder)[0].stat().st_atime < 60


def test_a_sound_entry_need_not_be_replaced(folder):
    write_entry("weights", "key", b"first")
    write_entry("weights", "key", b"second", replace=False)
    assert (read_entry("weights", "key"), len(files_in(folder))) == (b"first", 1)


def test_an_entry_in_the_first_releases_format_is_read_listed_and_trimmed(folder):
    data, name = os.urandom(LARGE), hashlib.sha256(b"plans/key").digest()
    samples = b"".join(data[start : start + 4096] for start in range(0, LARGE, LARGE // 64))
    path = folder / "plans" / f"{name.hex()}.entry"
    cache.make_private_folder(path.parent)
    path.touch(0o600)
    trailer = struct.pack("<8s32sQQII", b"rocmep02", name, LARGE, 1000, zlib.crc32(data), zlib.crc32(samples))
    path.write_bytes(data + trailer)
    os.utime(path, (time.time(), 1000))
    assert read_entry("plans", "key") == data
    assert [file.path for file in cache_upkeep.list_files(folder)] == [path]
    cache_upkeep.trim(folder, LARGE // 2)
    assert not path.exists()
