"""Lays out the real HIP libraries as each kind of install does. The layouts are those of the packagers' own scripts."""

import os
import re
import shutil

import pytest

from rocm_ep._toolchain.libraries import find_beside, find_hiprtc
from rocm_ep._tools.kernel_report.code_objects import read_sections
from tests.support.native import build_library

ROCM_LIBRARIES = ("libamdhip64.so", "libhiprtc.so", "libamd_comgr.so", "libhsa-runtime64.so")
_DYNAMIC_SECTION = 6
_IMPORT_TORCH = """import ctypes, os
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)
"""


def require_real_rocm():
    """The folder of the libraries to copy."""
    hiprtc = find_hiprtc()
    if hiprtc is None or not all(find_beside(hiprtc, name) for name in ROCM_LIBRARIES):
        pytest.skip("needs the HIP runtime, hipRTC and comgr in one folder")
    return hiprtc.parent


def copy_rocm(folder, names):
    """`names` takes a library's real name, its soname and its bare name, and gives the file's name and its links'."""
    source = require_real_rocm()
    folder.mkdir(parents=True)
    for bare in ROCM_LIBRARIES:
        original = find_beside(source / bare, bare)
        file, *links = dict.fromkeys(names(original.name, re.match(r".*?\.so(\.\d+)?", original.name)[0], bare))
        try:
            os.link(original, folder / file)
        except OSError:
            shutil.copy(original, folder / file)
        for link in links:
            (folder / link).symlink_to(file)
    # A real install bundles these, or takes them from the system.
    for other in source.glob("lib*.so.*"):
        if not other.name.startswith((*ROCM_LIBRARIES, "libhiprtc-builtins")):
            (folder / other.name).symlink_to(other)
    return folder


def copy_as_full_install(folder):
    """AMD's packages, Arch's and conda's."""
    return copy_rocm(folder, lambda real, soname, bare: (real, soname, bare))


def copy_as_runtime_packages(folder):
    """Debian's and Fedora's leave the bare names to their development packages."""
    return copy_rocm(folder, lambda real, soname, bare: (real, soname))


def copy_as_rocm_sdk(site):
    """A wheel has no links, and AMD's keep each library under its soname."""
    folder = copy_rocm(site / "_rocm_sdk_core/lib", lambda real, soname, bare: (soname,))
    (folder.parent / "__init__.py").touch()
    return folder


def copy_as_torch(site):
    """PyTorch's wheel keeps each library under its bare name, and renames what they need. Their sonames stay."""
    folder = copy_rocm(site / "torch/lib", lambda real, soname, bare: (bare,))
    _need_bare_names(folder / "libamdhip64.so")
    (folder / "deps.c").write_text("int deps;\n")
    stand_in = build_library(site / "stand-in.so", folder / "deps.c", "-Wl,-soname,libamdhip64.so")
    flags = ("-Wl,--no-as-needed", stand_in, "-Wl,--disable-new-dtags,-rpath,$ORIGIN")
    build_library(folder / "libtorch_global_deps.so", folder / "deps.c", *flags)
    stand_in.unlink()
    (folder.parent / "__init__.py").write_text(_IMPORT_TORCH)
    return folder


def _need_bare_names(library):
    """As patchelf's --replace-needed. The name that the code passes to dlopen is elsewhere, and stays."""
    image = library.read_bytes()
    sections = read_sections(image)
    names = sections[next(section.link for section in sections if section.type == _DYNAMIC_SECTION)].content
    bare = re.sub(rb"(libamd_comgr\.so|libhsa-runtime64\.so)[.\d]+", lambda m: m[1].ljust(len(m[0]), b"\0"), names)
    assert bare != names
    library.unlink()  # it may be a hard link to the original
    library.write_bytes(image.replace(names, bare))


def touch(folder, *names):
    """Empty files, for what reads only names."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder
