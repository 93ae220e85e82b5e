import pytest

from rocm_ep._base.cache import read_entry, write_entry


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_it_shows_each_kind(command, folder):
    assert command("cache", "--json").report()["kinds"] == {}
    assert not folder.exists()
    for kind, key in (("plans", "a"), ("plans", "b"), ("kernels", "a")):
        write_entry(kind, key, bytes(5000))
    report = command("cache", "--json").report()
    assert report["kinds"] == {"kernels": {"entries": 1, "bytes": 8192}, "plans": {"entries": 2, "bytes": 16384}}
    assert f"{folder} holds 24.0 KiB, of at most 10.0 GiB" in command("cache").out


def test_clearing_removes_only_entries(command, folder):
    write_entry("plans", "a", b"data")
    others = [folder / "notes.txt", folder / "plans" / ("0" * 64), folder / "zoo" / "minilm" / "model.onnx"]
    for path in others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    report = command("cache", "--clear", "--json").report()
    assert (report["bytes"], report["model_folders"]) == (0, {str(folder / "zoo"): 4})
    assert read_entry("plans", "a") is None
    assert all(path.exists() for path in others)


@pytest.mark.parametrize(("text", "size"), [("0", 0), ("8k", 8192), ("1.5 GiB", 3 << 29), ("20GB", 20 << 30)])
def test_a_limit_applies_at_once_and_lasts(command, text, size):
    for key in "abc":
        write_entry("plans", key, b"data")
    assert command("cache", "--limit", text, "--json").report()["bytes"] == min(size, 3 * 4096)
    assert command("cache", "--clear", "--json").report()["limit_bytes"] == size


def test_a_bad_limit_is_named(command):
    outcome = command("cache", "--limit", "-3 furlongs")
    assert (outcome.status, "is not a size" in outcome.err) == (2, True)
