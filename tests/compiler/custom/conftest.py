import runpy

import pytest

from rocm_ep._graph.custom_operators import REGISTERED
from tests.support.native import CHECKOUT


@pytest.fixture(autouse=True)
def example_operator():
    """Registers the example's RowScale, and afterwards forgets every operator."""
    runpy.run_path(str(CHECKOUT / "examples/custom_operator/row_scale.py"))["register"]()
    yield
    REGISTERED.clear()
