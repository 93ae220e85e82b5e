import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from rocm_ep._tools.bench.case import BenchCase
from rocm_ep._tools.bench.reference import compute_reference
from rocm_ep._tools.bench.roofline import Peaks, Work


def test_work_counts_products_and_the_weights_that_are_read_whole(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[n, 4, 6, 6] x, int64[k] ids) => (float[n, 2, 8, 8] grown, float[k, 2] y) {
            shrunk = Conv<group = 2>(x, kernel)
            grown = ConvTranspose<strides = [2, 2]>(shrunk, spread)
            rows = Gather(table, ids)
            mixed = MatMul(rows, mixer)
            y = Gemm<transB = 1>(mixed, head)
        }
    """)
    shapes = {"kernel": (8, 2, 3, 3), "spread": (8, 2, 2, 2), "table": (99, 5), "mixer": (5, 7), "head": (2, 7)}
    model.graph.initializer.extend(numpy_helper.from_array(np.ones(s, np.float32), name) for name, s in shapes.items())
    onnx.save(model, tmp_path / "model.onnx")
    feeds = {"x": np.ones((1, 4, 6, 6), np.float32), "ids": np.arange(3)}
    work = compute_reference(BenchCase("net", "1", tmp_path / "model.onnx", [feeds])).work
    assert work.operations == 2 * (128 * 18 + 128 * 8 + 3 * 5 * 7 + 3 * 7 * 2)
    assert (work.bytes, work.dtype) == (4 * (144 + 64 + 35 + 14) + 4 * (144 + 128 + 6) + 8 * 3, "float32")


@pytest.mark.parametrize(("work", "floor_ms"), [(Work(9000, 10, "float16"), 9), (Work(1000, 500, "float16"), 5)])
def test_the_floor_is_the_slower_of_arithmetic_and_memory(work, floor_ms):
    assert work.floor_ms(Peaks({"float16": 1e6}, 1e5)) == pytest.approx(floor_ms)
