import pytest

from rocm_ep._compiler.tuning_file import store


@pytest.fixture(autouse=True)
def tuning_folder(monkeypatch, tmp_path):
    """Winners would change the kernels of other tests, which share this cache."""
    monkeypatch.setattr(store, "folder", lambda: tmp_path / "tuning")
    return tmp_path / "tuning"
