"""Col2Im and DeformConv."""

import numpy as np
import pytest

from tests.support.operators import Builder, noise

pytestmark = pytest.mark.host_code


def test_col2im_with_strides_dilations_and_uneven_pads(device):
    model = Builder()
    x, size = model.input(noise(2, 12, 15), free=[0, 2]), model.input([7, 6])
    y = model.Col2Im(x, size, [3, 2], strides=[2, 1], dilations=[1, 3], pads=[1, 0, 0, 2])
    model.check(device, y, also=[[noise(1, 12, 1), np.array([2, 2])]])


@pytest.mark.full
def test_deformable_convolution_in_groups(device):
    model = Builder(22)
    arrays = [
        [noise(n, 4, h, 6), noise(n, 24, (h - 1) // 2, 5) * 2, noise(n, 12, (h - 1) // 2, 5)]
        for n, h in ((2, 7), (1, 3))
    ]
    x, offsets, mask = (model.input(array, free=[0, 2]) for array in arrays[0])
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [0, 1, 0, 0]}
    y = model.DeformConv(x, noise(6, 2, 3, 2), offsets, noise(6), mask, group=2, offset_group=2, **window)
    model.check(device, y, also=arrays[1:])
