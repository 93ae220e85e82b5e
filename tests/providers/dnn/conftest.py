import ctypes
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

import rocm_ep
from rocm_ep._runtime.registry import open_provider
from tests.support.native import build_library


@dataclass(frozen=True)
class Calls:
    """What the stand-in for MIOpen has been asked."""

    path: Path

    def of(self, kind):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [line.partition(" ")[2] for line in lines if line.startswith(kind)]

    def still_alive(self):
        return dict(Counter(self.of("create")) - Counter(self.of("destroy")))


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    source = Path(__file__).with_name("miopen_stand_in.cpp")
    return build_library(tmp_path_factory.mktemp("miopen") / "libMIOpen.so", source, "-O1", "-ldl")


@pytest.fixture
def emulated(monkeypatch, stand_in, tmp_path):
    """A new emulated device that has the stand-in. Gives the calls."""
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx1201")
    monkeypatch.setenv("ROCM_EP_EMULATE_PURPOSE", str(tmp_path))  # any new setting gives a new device
    monkeypatch.setenv("ROCM_EP_DNN_LIBRARY", str(stand_in))
    monkeypatch.setenv("MIOPEN_STAND_IN_LOG", str(tmp_path / "calls"))
    return Calls(tmp_path / "calls")


@pytest.fixture
def dnn_device(device, request, monkeypatch):
    """A device with a DNN library: the stand-in if it is emulated, and else the vendor's."""
    if device.emulate:
        request.getfixturevalue("emulated")
        monkeypatch.setenv("ROCM_EP_EMULATE", device.emulate)
    return device


@pytest.fixture
def table(emulated):
    """Calls a function of RocmEpDnnApi by name. Lists stand for structs of integers."""
    provider = open_provider("ROCMExecutionProvider")
    get_api = ctypes.CDLL(str(provider.library.path)).rocm_ep_get_dnn_api
    get_api.restype = ctypes.POINTER(ctypes.c_void_p)
    assert not get_api(0)
    names = re.findall(r"\(\*(\w+)\)", Path(rocm_ep.get_include(), "rocm_ep_dnn.h").read_text())

    def call(name, *arguments):
        address = get_api(1)[2 + names.index(name)]
        if name == "native":
            return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address)(*arguments)
        function = ctypes.CFUNCTYPE(ctypes.c_int)(address)
        structs = [(ctypes.c_int32 * 16)(*item) if isinstance(item, list) else item for item in arguments]
        result = ctypes.c_int64()
        provider.library.check(function(*[provider.handle] * (name != "map_type"), *structs, ctypes.byref(result)))
        return result.value

    return call
