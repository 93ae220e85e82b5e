"""For tests that need a vendor's real compiler."""

import ctypes
import functools
import re

import pytest

from rocm_ep._base.errors import CompileError
from rocm_ep._base.isolation import Worker
from rocm_ep._base.targets import find_target
from rocm_ep._toolchain.compilers import find_compiler
from rocm_ep._toolchain.libraries import find_beside, find_hiprtc


def require_target(name):
    """The target of that name. Skips the test, and says why, where its compiler is not installed."""
    target = find_target(name)
    try:
        find_compiler(target)
    except CompileError as error:
        pytest.skip(str(error))
    return target


@functools.cache
def hiprtc_architectures():
    """Those that the installed hipRTC knows and HIP runs on, which start with Polaris. None where it is missing."""
    hiprtc = find_hiprtc()
    if hiprtc is None or (comgr := find_beside(hiprtc, "libamd_comgr.so")) is None:
        return ()
    with Worker(quiet=True) as worker:
        names = worker.call(_list_isas, str(comgr))
    return tuple(found[1] for name in names if (found := re.search(r"--(gfx(803|9\w\w|\d\d\w\w))$", name)))


def _list_isas(library):
    comgr, count, name = ctypes.CDLL(library), ctypes.c_size_t(), ctypes.c_char_p()
    assert comgr.amd_comgr_get_isa_count(ctypes.byref(count)) == 0
    names = []
    for index in range(count.value):
        assert comgr.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name)) == 0
        names.append(name.value.decode())
    return names
