import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._tools.explain.analysis import explain
from tests.support.small_models import encoded


@pytest.fixture(scope="session")
def report_on():
    def report(model, target="gfx1100", title="model.onnx", **shapes):
        return explain(
            load_model(encoded(model)), title, find_target(target), CompileOptions(use_tf32=False), {}, shapes
        )

    return report
