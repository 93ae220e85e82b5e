"""One long row must not be left to one block, or sorted for a few elements."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise, onnx_reference
from tests.support.stages import selected


def test_the_position_of_an_extreme_with_ties_and_at_either_end(device):
    rows = np.round(noise(5, 5003))
    rows[1], rows[2], rows[3, -1], rows[4, 0] = -np.inf, np.inf, 9, -9
    model = Builder()
    x = model.input(rows, free=[1])
    outputs = [model.node(op, x, axis=1, select_last_index=last) for op in ("ArgMax", "ArgMin") for last in (0, 1)]
    assert selected(model.proto(outputs[0])) == ["Reduction"] * 2
    model.check(device, *outputs, also=[[rows[:, :1]], [np.tile(rows, 9)]], reference=onnx_reference)


def test_a_nan_is_the_extreme_of_a_long_row(device):
    row = noise(9000)
    row[[4000, 7000]] = np.nan
    model = Builder()
    x = model.input(row)
    model.check(device, model.ArgMax(x), model.ArgMin(x), reference=onnx_reference)


def test_softmax_of_a_vocabulary(device):
    rows = noise(3, 20_001) * 3
    rows[1, ::2], rows[2, 7] = -np.inf, 40
    model = Builder()
    x = model.input(rows, free=[0])
    outputs = model.Softmax(x), model.LogSoftmax(x)
    assert "Normalization" not in selected(model.proto(*outputs))
    model.check(device, *outputs, also=[[rows[:1] + 1000]])


@pytest.mark.full
def test_softmax_down_columns(device):
    model = Builder()
    long, short = model.input(noise(1031, 1021)), model.input(noise(1, 21, 91, 93), free=[2, 3])
    outputs = model.Softmax(long, axis=0), model.Softmax(short, axis=1), model.LogSoftmax(short, axis=1)
    assert "Normalization" not in selected(model.proto(outputs[0]))
    model.check(device, *outputs, also=[[model.feeds[long], noise(1, 21, 3, 5)]])


@pytest.mark.full
def test_softmax_of_one_free_row(device):
    model = Builder()
    y = model.Relu(model.Softmax(model.Neg(model.input(noise(1, 7), free=[1]))))
    assert {"Reduction", "Normalization"} <= set(selected(model.proto(y)))
    model.check(device, y, also=[[noise(1, length)] for length in (16_384, 16_385, 50_001)])


def test_attention_over_many_keys_stays_fused():
    model = Builder()
    q, k, v = (model.input(noise(*shape)) for shape in ((2, 16), (16, 20_000), (20_000, 16)))
    assert selected(model.proto(model.MatMul(model.Softmax(model.MatMul(q, k)), v))) == ["Attention"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.uint8])
def test_top_k_selects_with_ties_in_order(device, dtype):
    model = Builder()
    outputs = []
    for shape, k, largest in (((2, 9), 9, 1), ((2, 3001), 7, 0), ((1, 40_000), 60, 1)):
        x = model.input(
            np.round(noise(*shape) * 3 + 9 * (dtype is np.uint8)).clip(-9 * (dtype is not np.uint8)).astype(dtype)
        )
        outputs += model.TopK(x, [k], outputs=2, largest=largest)
    assert set(selected(model.proto(*outputs))) == {"Reduction", "SortedRuns"}
    model.check(device, *outputs)


@pytest.mark.host_code
@pytest.mark.parametrize("k", [50, *(pytest.param(k, marks=pytest.mark.full) for k in (2, 512, 513, 3000))])
def test_top_k_of_a_free_length(device, k):
    model = Builder()
    rows = [np.round(noise(2, max(length, k)) * 99) for length in (k, 2048, 2049, 4100, 70_001)]
    outputs = model.TopK(model.input(rows[0], free=True), [k], outputs=2)
    session = model.check(device, *outputs, also=[[np.sort(rows[-1])], *([row] for row in rows[1:])])
    assert k > 512 or session.get_stats()["launches"] <= 6


@pytest.mark.full
def test_top_k_whose_k_is_the_length_of_a_short_row(device):
    """As a detector keeps its best boxes."""
    model = Builder()
    x = model.input(noise(3000), free=True)
    outputs = model.TopK(x, model.Min(model.Shape(x), [300]), outputs=2, largest=0)
    assert "Search" not in selected(model.proto(*outputs))
    model.check(device, *outputs, also=[[noise(length)] for length in (1, 7, 300, 301, 40_000)])


def test_top_k_puts_nan_above_every_number_and_takes_both_zeros_for_equal(device):
    row = np.array([0.0, np.nan, -np.inf, -0.0, np.inf, -np.nan, 0.0, -1e-45], np.float32)
    model = Builder()
    x = model.input(row)
    positions = [model.TopK(x, [8], outputs=2, largest=largest)[1] for largest in (1, 0)]
    expected = np.array([1, 5, 4, 0, 3, 6, 7, 2]), np.array([2, 7, 0, 3, 6, 4, 1, 5])
    model.check(device, *positions, reference=known(*expected))
