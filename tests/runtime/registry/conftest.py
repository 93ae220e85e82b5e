import pytest

from rocm_ep._runtime.registry import library
from tests.support.native import EXAMPLE_PROVIDER, build_library


@pytest.fixture(autouse=True)
def _forget_registrations(monkeypatch):
    monkeypatch.setattr(library, "_registered", {})


@pytest.fixture(scope="session")
def example_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("example") / "libexample.so", EXAMPLE_PROVIDER)
