import sys

import pytest

from rocm_ep._toolchain import libraries


def install(path, content=b"library"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.fixture
def maps(tmp_path, monkeypatch):
    """Hides the runtime that another test may have loaded."""
    monkeypatch.setattr(libraries, "_MAPPED_FILES", tmp_path / "maps")
    monkeypatch.setattr(libraries, "_DEFAULT_ROCM", str(tmp_path / "opt"))
    return tmp_path / "maps"


def test_rocm_is_looked_for_in_order(tmp_path, maps, monkeypatch):
    places = [
        install(tmp_path / "torch lib/libhiprtc.so"),
        install(tmp_path / "chosen/lib/libhiprtc.so.6"),
        install(tmp_path / "site/_rocm_sdk_core/lib/libhiprtc.so.7"),
        install(tmp_path / "opt/lib64/libhiprtc.so.6.4.1"),
        install(tmp_path / "loader/libhiprtc.so.6"),
    ]
    maps.write_text(f"7f00-7f01 r-xp 00000000 08:01 42     {tmp_path}/torch lib/libamdhip64.so\n")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "chosen"))
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "loader"))
    for expected in places:
        assert libraries.find_hiprtc() == expected
        expected.unlink()


def test_the_newest_in_a_folder_wins_and_broken_links_do_not(tmp_path, maps, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    install(tmp_path / "lib/libhiprtc.so.6.4")
    newest = install(tmp_path / "lib/libhiprtc.so.10.0")
    (tmp_path / "lib/libhiprtc.so.11").symlink_to("gone")
    assert libraries.find_hiprtc() == newest


def test_identity_follows_the_build_and_not_the_place(tmp_path):
    library = install(tmp_path / "libhiprtc.so.6", b"build one")
    copy = install(tmp_path / "elsewhere/libhiprtc.so.6", b"build one")
    assert libraries.identify(copy) == libraries.identify(library)
    copy.write_bytes(b"build two")
    assert libraries.identify(copy) != libraries.identify(library)
