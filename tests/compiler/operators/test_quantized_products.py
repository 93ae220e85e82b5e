import ml_dtypes
import numpy as np
import pytest

from tests.support.operators import Builder, gpu_session, noise, onnx_reference
from tests.support.quantized import codes, scales


def test_zero_points_for_rows_and_columns(device):
    model = Builder()
    a, b = model.input(codes(2, 5, 37), free=[1]), codes(37, 12, dtype=np.int8)
    rows, columns = model.input(codes(2, 5, 1), free=[1]), codes(12, dtype=np.int8)
    outputs = (
        model.MatMulInteger(a, b, rows, columns),
        model.MatMulInteger(a, codes(37)),
        model.MatMulInteger(a, b, None, columns),
    )
    model.check(device, *outputs, also=[[codes(2, n, 37), codes(2, n, 1)] for n in (0, 1)], reference=onnx_reference)


def test_sums_beyond_float_precision_are_exact(device):
    model = Builder()
    a, b = np.full((1, 3001), 255, np.uint8), np.full((3001, 2), -127, np.int8)
    y = model.MatMulInteger(model.input(a), b)
    assert gpu_session(model.proto(y), device).run(None, model.feeds)[0].tolist() == [[-3001 * 255 * 127] * 2]


@pytest.mark.full
def test_requantized_products(device):
    model = Builder()
    a = model.input(codes(3, 4, 20), free=[0]), scales(), np.uint8(100)
    b = codes(20, 6), scales(6), codes(6)
    model.check(device, model.QLinearMatMul(*a, *b, np.float32(0.05), np.uint8(127)))


@pytest.mark.full
def test_float8_products(device):
    float8 = ml_dtypes.float8_e4m3fn
    a, b = noise(3, 8).astype(float8), noise(8, 4).astype(float8)
    model, half, zero = Builder(), np.float32(0.5), np.zeros((), float8)
    y = model.QLinearMatMul(model.input(a), half, zero, b, half, zero, half, zero)
    expected = (a.astype(np.float32) @ b.astype(np.float32) / 2).astype(float8)
    model.check(device, y, reference=lambda proto: lambda feeds: [expected])


def test_padding_holds_the_zero_point(device):
    model = Builder()
    x, zero = model.input(codes(1, 8, 5, 6), free=[0, 2, 3]), np.uint8(77)
    geometry = {"pads": [1, 2, 0, 1], "strides": [2, 1], "dilations": [1, 2], "group": 2}
    y = model.ConvInteger(x, codes(6, 4, 3, 2), zero, codes(6), **geometry)
    model.check(device, y, also=[[codes(2, 8, 3, 3)]], reference=onnx_reference)


@pytest.mark.full
def test_requantized_convolutions(device):
    model = Builder()
    x = model.input(codes(2, 8, 7), free=[0, 2]), scales(), np.uint8(77)
    outputs = [
        model.QLinearConv(
            *x,
            *(codes(8, 8 // group, 3), scales(8), np.uint8(128)),
            *(np.float32(0.05), np.uint8(100)),
            noise(8, dtype=np.int32) * 1000,
            group=group,
            auto_pad="SAME_UPPER",
        )
        for group in (1, 8)
    ]
    model.check(device, *outputs)


def test_each_filter_has_its_own_zero_point(device):
    model = Builder()
    x, w = (model.input(codes(1, 3, 4, 4)), scales(), np.uint8(77)), (codes(5, 3, 2, 2), scales(5), codes(5))
    y = model.QLinearConv(*x, *w, np.float32(0.05), np.uint8(100))
    model.check(device, y, reference=onnx_reference)
