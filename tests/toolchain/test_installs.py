"""The ranking of ROCm's installs, on empty files with the real names."""

import os
import platform
import sys

import pytest

from rocm_ep._toolchain import installs
from rocm_ep._toolchain.installs import Origin
from tests.support.installs import touch

HIP_6 = ("libamdhip64.so.6", "libhiprtc.so.6", "libamd_comgr.so.2")
IN_TORCH = ("libamdhip64.so", "libhiprtc.so", "libamd_comgr.so", "../__init__.py")
DEBIAN = f"usr/lib/{platform.machine()}-linux-gnu"


@pytest.fixture
def found(tmp_path, monkeypatch):
    """Lists the installs under tmp_path, which stands for the root too."""
    monkeypatch.setattr(installs, "_ROOT", tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "conda/lib/python3.11/site-packages"), str(tmp_path / "site")])
    for name in ("ROCM_PATH", "LD_LIBRARY_PATH", installs.LIBRARY_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    return lambda: [install for install in installs.list_installs() if install.folder.is_relative_to(tmp_path)]


def write_loader_cache(root, *files):
    touch(root / "etc", "ld.so.cache")
    (root / "etc/ld.so.cache").write_text("glibc-ld.so.cache1.1\0" + "".join(f"/{file}\0" for file in files))


def test_the_order(found, tmp_path, monkeypatch):
    expected = [
        (Origin.NAMED, "named"),
        (Origin.TORCH, "site/torch/lib"),
        (Origin.ROCM_SDK, "site/_rocm_sdk_core/lib"),
        (Origin.ROCM_PATH, "a prefix\n\udcff/lib64"),
        (Origin.LOADER_VARIABLE, "loader"),
        (Origin.CONDA, "conda/lib"),
        (Origin.OPT, "opt/rocm/lib"),
        (Origin.OPT, "opt/rocm/core-7.14/lib"),
        (Origin.OPT, "opt/rocm-7.2.0/lib"),
        (Origin.OPT, "opt/rocm-6.4.1/lib"),
        (Origin.SYSTEM, DEBIAN),
    ]
    for _, folder in expected:
        touch(tmp_path / folder, *HIP_6)
    touch(tmp_path, "site/torch/__init__.py", "site/_rocm_sdk_core/__init__.py", "conda/conda-meta/history")
    write_loader_cache(tmp_path, f"{DEBIAN}/libamdhip64.so.6")
    monkeypatch.setenv(installs.LIBRARY_VARIABLE, str(tmp_path / "named/libamdhip64.so.6"))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "a prefix\n\udcff"))
    monkeypatch.setenv("LD_LIBRARY_PATH", f":{tmp_path}/absent:{tmp_path}/loader")
    assert [(install.origin, os.path.relpath(install.folder, tmp_path)) for install in found()] == expected
    assert {(each.runtime.name, each.hiprtc.name, each.comgr.name) for each in found()} == {HIP_6}


def test_an_install_that_several_ways_lead_to_is_listed_once(found, tmp_path, monkeypatch):
    touch(tmp_path / "opt/rocm-6.4.1/lib", *HIP_6)
    (tmp_path / "opt/rocm").symlink_to("rocm-6.4.1")
    write_loader_cache(tmp_path, "opt/rocm/lib/libamdhip64.so.6")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "opt/rocm"))
    assert [(each.origin, each.folder) for each in found()] == [(Origin.ROCM_PATH, tmp_path / "opt/rocm-6.4.1/lib")]


def test_only_the_torch_that_python_would_import_counts(found, tmp_path):
    touch(tmp_path / "site/torch/lib", *IN_TORCH)
    (tmp_path / "site/torch/version.py").write_text(
        "cuda: Optional[str] = None\nhip: Optional[str] = '6.4.43482-0f2d'\n"
    )
    assert [(install.origin, install.version) for install in found()] == [(Origin.TORCH, "6.4.43482")]
    touch(tmp_path / "conda/lib/python3.11/site-packages/torch/lib", "libtorch_cuda.so", "../__init__.py")
    assert found() == []


def test_one_that_is_too_old_comes_last(found, tmp_path):
    touch(tmp_path / "site/torch/lib", *IN_TORCH)
    (tmp_path / "site/torch/version.py").write_text("cuda = None\nhip = '5.7.31921-d1770ee1b'\n")
    touch(tmp_path / "opt/rocm/lib", *HIP_6)
    assert [install.origin for install in found()] == [Origin.OPT, Origin.TORCH]


def test_the_libraries_match_where_a_folder_holds_several_releases(found, tmp_path, monkeypatch):
    old = ("libamdhip64.so.6.3.42134", "libhiprtc.so.6.3.42134", "libamd_comgr.so.2.8")
    new = ("libamdhip64.so.10.0.1", "libhiprtc.so.10.0.1", "libamd_comgr.so.3.0.0")
    folder = touch(tmp_path / DEBIAN, *old, *new, "libhiprtc-builtins.so.11")
    (folder / "libamdhip64.so").symlink_to(old[0])
    (folder / "libamdhip64.so.11").symlink_to("gone")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "usr"))
    assert [(each.runtime.name, each.hiprtc.name, each.comgr.name) for each in found()] == [new]
    monkeypatch.setenv(installs.LIBRARY_VARIABLE, str(folder / old[0]))
    assert [(each.runtime.name, each.hiprtc.name, each.comgr.name) for each in found()] == [old]
