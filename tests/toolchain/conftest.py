import pytest

from rocm_ep._base import paths


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """An empty kernels/ folder, and an empty cache."""
    folder = tmp_path / "kernels"
    (folder / "arch").mkdir(parents=True)
    monkeypatch.setattr(paths, "kernels_dir", lambda: folder)
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))
    return folder
