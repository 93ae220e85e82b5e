import onnx.parser
import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model

PRODUCT = """<ir_version: 8, opset_import: ["": 17]>
    g (float[n, 64] a, float[64, 64] b) => (float[n, 64] y) {y = MatMul(a, b)}"""


@pytest.mark.parametrize(("stage_tiles", "transport"), [(False, "AsyncTransport"), (True, "StagedTransport")])
def test_stage_tiles_gives_nvidia_the_copies_of_amd(stage_tiles, transport):
    graph = load_model(onnx.parser.parse_model(PRODUCT).SerializeToString()).graph
    sources = generate_kernels(graph, find_target("sm_90"), CompileOptions(use_tf32=True, stage_tiles=stage_tiles))
    assert sources
    assert all(transport in source.body for source in sources)
