from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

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
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")
    monkeypatch.setenv("ROCM_EP_EMULATE_PURPOSE", str(tmp_path))  # any new setting gives a new device
    monkeypatch.setenv("ROCM_EP_DNN_LIBRARY", str(stand_in))
    monkeypatch.setenv("MIOPEN_STAND_IN_LOG", str(tmp_path / "calls"))
    return Calls(tmp_path / "calls")


@pytest.fixture
def dnn_device(device, request):
    """A device with a DNN library: the stand-in if it is emulated, and else the vendor's."""
    if device.emulate:
        request.getfixturevalue("emulated")
    return device
