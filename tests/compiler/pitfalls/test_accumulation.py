"""Other providers have summed short floats as short floats. Each sum here stalls or overflows if that is done."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.operators import Builder, in_float32, known

SHORT_FLOATS = [np.float16, pytest.param(ml_dtypes.bfloat16, marks=pytest.mark.full)]


@pytest.mark.parametrize("channels", [2, pytest.param(64, marks=pytest.mark.full)])
def test_the_average_of_a_large_image(device, channels):
    model = Builder()
    y = model.GlobalAveragePool(model.input(np.ones((1, channels, 410, 400), np.float16)))
    model.check(device, y, reference=known(np.ones((1, channels, 1, 1), np.float16)))


def test_a_skip_normalisation_of_large_values(device):
    model, ones = Builder(), np.ones((1, 1, 1024), np.float16)
    inputs = model.input(ones * 10000), model.input(ones * 0), ones[0, 0]
    y = model.SkipSimplifiedLayerNormalization(*inputs, epsilon=1e-5, domain="com.microsoft")
    model.check(device, y, reference=known(ones))


@pytest.mark.parametrize("dtype", SHORT_FLOATS)
def test_reductions_and_normalisations(device, dtype):
    model = Builder(23)
    x, small = (model.input((np.arange(6000).reshape(1, 2, 3000) % 7 + 1).astype(dtype) * dtype(k)) for k in (256, 1))
    ones = np.ones(3000, dtype)
    outputs = [
        *(model.node(op_type, x, [2]) for op_type in ("ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")),
        *(model.node(op_type, small, [2]) for op_type in ("ReduceSum", "ReduceSumSquare")),
        model.AveragePool(x, kernel_shape=[2900], strides=[50]),
        model.Softmax(small),
        model.LayerNormalization(x, ones),
        model.RMSNormalization(x, ones),
        model.InstanceNormalization(x, ones[:2], ones[:2]),
        model.LpNormalization(x),
        model.Mean(*[x] * 40),
    ]
    model.check(device, *outputs, reference=in_float32)


@pytest.mark.parametrize("dtype", SHORT_FLOATS)
def test_products(device, dtype):
    model = Builder(22)
    x, ones = model.input(np.ones((1, 8, 5000), dtype)), np.ones((5000, 8), dtype)
    image = model.input(np.full((1, 8, 15, 15), 1 + 2**-7, dtype))
    outputs = [
        model.MatMul(x, ones),
        model.Conv(x, np.ones((8, 8, 600), dtype), strides=[2000]),
        model.Conv(image, np.ones((8, 1, 15, 15), dtype), group=8),
        model.MatMul(x, model.Transpose(x, perm=[0, 2, 1])),
    ]
    model.check(device, *outputs, reference=in_float32)
