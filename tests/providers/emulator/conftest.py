import functools

import pytest

from tests.support.emulated_hip import EmulatedHip


@pytest.fixture(scope="session")
def open_hip(tmp_path_factory):
    """Gives the runtime for an architecture and settings."""
    return functools.cache(lambda arch, **settings: EmulatedHip(tmp_path_factory.mktemp("hip"), arch, **settings))
