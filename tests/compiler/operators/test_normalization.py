"""The normalisations, and softmax."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.operators import Builder, in_float32, known, noise

full = pytest.mark.full


def standardized(x, axes):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + np.float32(1e-5))


def test_rows_of_any_length(device):
    model = Builder(23)
    x, gain = model.input(noise(3, 2500), free=True), model.input(noise(2500), free=True)
    outputs = [*model.LayerNormalization(x, gain, gain, outputs=3), model.LogSoftmax(x), model.Softmax(x, axis=0)]
    shapes = [(1, 1), (5, 33), (2, 513), (0, 4)]
    model.check(device, *outputs, also=[[noise(*shape), noise(shape[1])] for shape in shapes])


@pytest.mark.parametrize(
    "dtype", [np.float32, *(pytest.param(t, marks=full) for t in (np.float16, ml_dtypes.bfloat16))]
)
@pytest.mark.host_code
def test_images(device, dtype):
    model = Builder(22)
    x = model.input(noise(2, 6, 5, 7).astype(dtype), free=[0, 2])
    gain, shift, mean = (noise(6, seed=seed).astype(dtype) for seed in range(3))
    outputs = [
        model.InstanceNormalization(x, gain, shift, epsilon=0.1),
        model.BatchNormalization(x, gain, shift, mean, abs(gain)),
        model.LRN(x, size=3, alpha=0.5, beta=0.6, bias=2.0),
        model.LpNormalization(x, axis=1, p=1),
    ]
    model.check(device, *outputs, also=[[noise(1, 6, 1, 7).astype(dtype)]], reference=in_float32)


@full
def test_a_large_mean_does_not_cancel_the_variance_in_float64(device):
    model, x = Builder(), noise(2, 4, 9000, dtype=np.float64) + 300
    name, ones, zeros = model.input(x), np.ones(4), np.zeros(4)
    outputs = [
        model.LayerNormalization(name, np.ones(9000), epsilon=1e-5),
        model.InstanceNormalization(name, ones, zeros, epsilon=1e-5),
        model.GroupNormalization(name, ones, zeros, num_groups=1, epsilon=1e-5),
    ]
    model.check(device, *outputs, reference=known(standardized(x, 2), standardized(x, 2), standardized(x, (1, 2))))


@pytest.mark.host_code
def test_opset_7_flattens_softmax_and_has_statistics_for_each_element(device):
    model = Builder(7)
    x, parameters = model.input(noise(2, 3, 4)), [abs(noise(3, 4, seed=seed)) for seed in range(4)]
    outputs = [model.Softmax(x), model.LogSoftmax(x, axis=0), model.Hardmax(x)]
    model.check(device, *outputs, model.BatchNormalization(x, *parameters, spatial=0))
