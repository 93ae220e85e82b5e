import contextlib
import hashlib
import json
import os
import subprocess
import sys
from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocm_ep import Error
from rocm_ep._compiler.selection.tuning import Winner, winners_among
from rocm_ep._compiler.tuning_file import DEFAULT, Record, add_records, path_for, read_records
from rocm_ep._compiler.tuning_file.records import DamagedError, decode, encode

# Users have files like this one. Never edit it: add a sample for each new format.
FORMAT_1 = b"""\
{"format": 1, "target": "gfx1100",
 "sha256": "9454b15d4e0fd7b099960165812fbc90eb0da700a2fdac13d71d7aeba3c05c0f", "records": [
  {"product": "conv WmmaHalf StagedTransport 64 576", "rows": 3136, "tiling": "default", "splits": 1,
   "microseconds": 2.0, "default_microseconds": 2.0},
  {"product": "plain WmmaHalf StagedTransport 384 1536", "rows": 128, "tiling": "tile-64x64x8-s2-l1-t256", "splits": 4,
   "microseconds": 1.25, "default_microseconds": 3.5}
]}
"""
RECORDS = (
    Record("conv WmmaHalf StagedTransport 64 576", 3136, DEFAULT, 1, 2.0, 2.0),
    Record("plain WmmaHalf StagedTransport 384 1536", 128, "tile-64x64x8-s2-l1-t256", 4, 1.25, 3.5),
)
FUZZ = settings(max_examples=150, deadline=None, derandomize=True, database=None)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


def put(content):
    path = path_for("gfx1100")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def signed(items):
    checksum = hashlib.sha256(json.dumps(items, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    return json.dumps({"format": 1, "target": "gfx1100", "sha256": checksum, "records": items}).encode()


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_format_1_opens(ending):
    put(FORMAT_1.replace(b"\n", ending))
    assert read_records("gfx1100") == RECORDS
    assert read_records("gfx1101") == ()


def test_a_record_replaces_that_of_the_same_product_and_rows():
    put(FORMAT_1)
    newer, other = replace(RECORDS[1], splits=2), replace(RECORDS[1], rows=512)
    add_records("gfx1100", [other, newer])
    assert read_records("gfx1100") == (RECORDS[0], newer, other)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (FORMAT_1[:200], "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1]", "not a tuning file"),
        (FORMAT_1.replace(b'"splits": 4', b'"splits": 5'), "checksum"),
        (FORMAT_1.replace(b"gfx1100", b"gfx942"), "it is for 'gfx942'"),
        (signed([asdict(RECORDS[0]) | {"splits": 0}]), "malformed"),
    ],
    ids=range(7),
)
def test_a_damaged_file_is_reported_and_then_set_aside(content, cause, caplog):
    path = put(content)
    assert read_records("gfx1100") == ()
    assert cause in caplog.text
    assert str(path) in caplog.text
    add_records("gfx1100", RECORDS)
    assert read_records("gfx1100") == RECORDS
    assert path.with_suffix(".damaged").read_bytes() == content


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_no_file_is_reported(make, tuning_folder, caplog):
    tuning_folder.mkdir()
    make(path_for("gfx1100"))
    assert read_records("gfx1100") == ()
    assert "cannot be used" in caplog.text


def test_a_later_format_is_neither_used_nor_overwritten(caplog):
    path = put(content := FORMAT_1.replace(b'"format": 1', b'"format": 99'))
    assert read_records("gfx1100") == ()
    assert "a later release" in caplog.text
    with pytest.raises(Error, match="Upgrade rocm-ep"):
        add_records("gfx1100", RECORDS)
    assert path.read_bytes() == content


def test_an_unwritable_folder_is_an_error(tuning_folder):
    tuning_folder.write_text("in the way")
    assert read_records("gfx1100") == ()
    with pytest.raises(Error, match="ROCM_EP_CACHE_DIR"):
        add_records("gfx1100", RECORDS)


def test_concurrent_writers_lose_nothing(tmp_path):
    script = """if True:
        import sys
        from rocm_ep._compiler.tuning_file import Record, add_records
        print(flush=True), input()
        for rows in range(1, 21):
            add_records("gfx1100", [Record(sys.argv[1], rows, "default", 1, 1, 1)])
    """
    how = {
        "env": {**os.environ, "ROCM_EP_CACHE_DIR": str(tmp_path)},
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
    }
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(subprocess.Popen([sys.executable, "-c", script, n], **how)) for n in "abc"]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            os.write(writer.stdin.fileno(), b"\n")
        counts = [0]
        while any(writer.poll() is None for writer in writers):
            counts.append(len(read_records("gfx1100")))
    assert counts == sorted(counts)
    assert len(read_records("gfx1100")) == 60


@FUZZ
@given(st.integers(0, len(FORMAT_1)), st.integers(0, 3), st.binary(max_size=3))
def test_changed_bytes_are_refused_or_change_nothing(start, length, inserted):
    with contextlib.suppress(DamagedError):
        assert decode("gfx1100", FORMAT_1[:start] + inserted + FORMAT_1[start + length :]) == RECORDS


@FUZZ
@given(st.sampled_from(list(asdict(RECORDS[1]))), VALUES)
def test_any_value_under_a_right_checksum_is_refused_or_usable(field, value):
    with contextlib.suppress(DamagedError):
        records = decode("gfx1100", signed([asdict(RECORDS[1]) | {field: value}, asdict(RECORDS[1])]))
        assert decode("gfx1100", encode("gfx1100", records)) == tuple(sorted(records))
        assert all(0 < w.splits < 2**32 and w.most_rows < 2**63 for ws in winners_among(records).values() for w in ws)


def test_the_nearest_record_decides_within_its_reach():
    choices = {1: "a", 100: "b", 120: DEFAULT, 400: "c", 600: "c"}
    records = [Record("p", rows, tiling, 1, 1, 1) for rows, tiling in choices.items()]
    assert winners_among(records) == {"p": [Winner(1, 1, "a", 1), Winner(71, 109, "b", 1), Winner(283, 848, "c", 1)]}
