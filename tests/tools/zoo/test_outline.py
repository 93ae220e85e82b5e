import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from rocm_ep._base.errors import ModelError
from rocm_ep._tools.zoo.outline import fill_outline, make_outline, outline_path

RANDOM = np.random.default_rng(1)
KERNEL = RANDOM.normal(np.linspace(-1, 1, 8), np.linspace(0.1, 2, 8), (3, 3, 400, 8)).T.astype(np.float32)
QUANTISED = RANDOM.normal(100, 20, (100, 200)).astype(np.uint8)
SMALL = np.float32([[1, 2], [3, 4]])


def test_large_weights_are_drawn_anew_with_each_channels_statistics(tmp_path):
    constant = helper.make_node("Constant", [], ["quantised"], value=numpy_helper.from_array(QUANTISED))
    weights = [numpy_helper.from_array(KERNEL, "kernel"), numpy_helper.from_array(SMALL, "small")]
    model = tmp_path / "model.onnx"
    onnx.save(helper.make_model(helper.make_graph([constant], "g", [], [], weights)), model)
    assert outline_path(model).write_bytes(make_outline(model)) < model.stat().st_size / 10

    fill_outline(model)
    graph = onnx.load(model).graph
    kernel, small, quantised = map(numpy_helper.to_array, [*graph.initializer, graph.node[0].attribute[0].t])
    np.testing.assert_array_equal(small, SMALL)
    assert (kernel.shape, kernel.dtype, quantised.dtype) == (KERNEL.shape, np.float32, np.uint8)
    assert not np.any(kernel == KERNEL)
    np.testing.assert_allclose(kernel.mean(axis=(1, 2, 3)), KERNEL.mean(axis=(1, 2, 3)), atol=1e-5)
    np.testing.assert_allclose(kernel.std(axis=(1, 2, 3))[2:], KERNEL.std(axis=(1, 2, 3))[2:], rtol=0.1)
    assert (quantised.mean(), quantised.std()) == pytest.approx((QUANTISED.mean(), QUANTISED.std()), rel=0.05)

    first = model.read_bytes()
    fill_outline(model)
    assert model.read_bytes() == first


def test_a_damaged_outline_is_named(tmp_path):
    outline_path(tmp_path / "model.onnx").write_bytes(b"not an outline")
    with pytest.raises(ModelError, match=r"model\.outline is damaged"):
        fill_outline(tmp_path / "model.onnx")
