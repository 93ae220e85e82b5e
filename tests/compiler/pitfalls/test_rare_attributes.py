"""Attributes that are seldom set together."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise


def test_an_average_counts_its_padding_but_not_what_overhangs_it(device):
    model, window = Builder(), {"kernel_shape": [7], "strides": [3], "pads": [3, 3], "ceil_mode": 1}
    x = model.input(np.arange(1, 10, dtype=np.float32)[None, None])
    outputs = [model.AveragePool(x, count_include_pad=1, **window | {"pads": pads}) for pads in ([0, 3], [3, 3])]
    model.check(
        device, *outputs, reference=known(np.float32([[[4, 39 / 7, 4]]]), np.float32([[[10 / 7, 4, 39 / 7, 4]]]))
    )


@pytest.mark.host_code
def test_an_average_with_no_padding_does_not_count_its_overhang(device):
    model, window = Builder(), {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    x = model.input(np.arange(1, 6, dtype=np.float32)[None, None], free=[2])
    outputs = model.AveragePool(x, auto_pad="VALID", **window), model.AveragePool(x, pads=[0, 0], **window)
    model.check(device, *outputs, also=[[noise(1, 1, 6)]])


@pytest.mark.host_code
def test_a_quantised_average_counts_its_overhang_with_its_padding(device):
    model, window = Builder(), {"kernel_shape": [3], "strides": [2], "ceil_mode": 1, "domain": "com.microsoft"}
    x, step, zero = model.input(np.uint8([[[6, 60, 120, 180, 30, 240]]])), np.float32(0.5), np.uint8(0)
    outputs = [
        model.QLinearAveragePool(x, step, zero, step, zero, count_include_pad=counted, **window, **padding)
        for counted in (0, 1)
        for padding in ({}, {"pads": [0, 0]}, {"pads": [1, 1]}, {"auto_pad": "VALID"})
    ]
    model.check(device, *outputs)


@pytest.mark.host_code
def test_old_versions_that_take_attributes(device):
    model = Builder(7)
    x = model.input(noise(2, 1, 6, 4), free=[0])
    outputs = [
        model.Slice(x, starts=[-4, 1], ends=[1000, -1], axes=[2, 3]),
        *model.Split(x, outputs=2, axis=2, split=[1, 5]),
        model.Unsqueeze(model.Squeeze(x, axes=[1]), axes=[3, 0]),
        model.Clip(x, min=-0.5),
        model.ReduceMean(x, axes=[0, 3], keepdims=0),
        model.ReduceL1(x),
        model.Dropout(x, ratio=0.9),
        model.PRelu(x, noise(6, 1)),
        model.Gemm(model.Flatten(x), model.Flatten(x), noise(1), transA=1, alpha=0.5, beta=-2.0),
    ]
    model.check(device, *outputs, also=[[noise(1, 1, 6, 4)]])
