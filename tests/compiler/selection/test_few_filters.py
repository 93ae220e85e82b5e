"""Convolutions whose taps become columns of the GEMM."""

import numpy as np
import pytest

from tests.support.operators import Builder, in_float32, known, noise
from tests.support.stages import texts


def columns_of(model, y):
    lines = texts(model.proto(y))["3-selection.txt"].splitlines()
    return [int(line.split()[-2]) for line in lines if "tuning key" in line]


def test_only_a_large_layer_with_few_filters_gets_more_columns():
    model = Builder()
    image, patch = model.input(noise(1, 16, 8, 8), free=[2, 3]), model.input(noise(1, 16, 8, 8))
    layers = ((image, 3, 1), (image, 12, 1), (image, 3, 2), (patch, 3, 1))
    outputs = [model.Conv(x, noise(filters, 16, 3, 3), strides=[stride] * 2) for x, filters, stride in layers]
    assert [columns_of(model, y) for y in outputs] == [[9], [12], [3], [3]]


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=pytest.mark.full)])
def test_images_and_signals(device, dtype):
    model = Builder()
    image = model.input(noise(2, 16, 6, 7, dtype=dtype), free=[2, 3])
    signal = model.input(noise(1, 48, 30, dtype=dtype), free=[2])
    colours = model.Conv(image, noise(3, 16, 3, 3, dtype=dtype), noise(3, dtype=dtype), pads=[1, 2, 0, 1])
    samples = model.Conv(signal, noise(1, 48, 7, dtype=dtype), pads=[6, 6], dilations=[2])
    assert [columns_of(model, y) for y in (colours, samples)] == [[9], [7]]
    also = [[noise(2, 16, 2, 1, dtype=dtype), noise(1, 48, 1, dtype=dtype)]]
    model.check(device, model.Relu(colours), samples, also=also, reference=in_float32 if dtype == np.float16 else None)


@pytest.mark.full
def test_a_taps_share_may_be_beyond_float16(device):
    weights = np.ones((1, 64, 3), np.float16) * np.float16([100, 1 / 64, -100])
    model = Builder()
    y = model.Conv(model.input(np.full((1, 64, 9), 100, np.float16), free=[2]), weights)
    assert columns_of(model, y) == [3]
    model.check(device, y, reference=known(np.full((1, 1, 7), 100, np.float16)))
