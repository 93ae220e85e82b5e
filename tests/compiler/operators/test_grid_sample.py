"""GridSample and AffineGrid."""

import numpy as np
import pytest

from tests.support.operators import Builder, in_float32, known, noise

pytestmark = pytest.mark.host_code


@pytest.mark.parametrize("mode", ["linear", *(pytest.param(m, marks=pytest.mark.full) for m in ("nearest", "cubic"))])
def test_points_far_outside_and_images_of_one_pixel(device, mode):
    model = Builder(22)
    x, grid = model.input(noise(2, 3, 5, 6), free=[0, 2, 3]), model.input(noise(2, 7, 9, 2) * 2, free=[0, 1])
    outputs = [
        model.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=aligned)
        for padding in ("zeros", "border", "reflection")
        for aligned in (0, 1)
    ]
    model.check(device, *outputs, also=[[noise(1, 3, 2, 2), noise(1, 1, 9, 2)], [noise(0, 3, 2, 2), noise(0, 1, 9, 2)]])


def test_wild_coordinates_stay_within_the_image(device):
    model = Builder(22)
    x = model.input(np.float32([[[[1, 2, 3]]]]))
    grid = model.input(np.float32([[[[1e30, 0], [-np.inf, 0], [np.inf, 5]]]]))
    outputs = [model.GridSample(x, grid, mode=mode, padding_mode="border") for mode in ("nearest", "linear")]
    model.check(device, *outputs, reference=known(*[np.float32([[[[3, 1, 3]]]])] * 2))


@pytest.mark.full
def test_volumes(device):
    model = Builder(22)
    x, grid = model.input(noise(1, 2, 3, 4, 2, dtype=np.float64)), model.input(noise(1, 2, 2, 3, 3, dtype=np.float64))
    theta = model.input(noise(1, 3, 4))
    grids = [model.AffineGrid(theta, [1, 2, 3, 4, 2], align_corners=aligned) for aligned in (0, 1)]
    model.check(device, model.GridSample(x, grid), *grids)


@pytest.mark.full
def test_float16_at_opset_16(device):
    model = Builder(16)
    x, grid = model.input(noise(1, 2, 3, 900, dtype=np.float16)), model.input(noise(1, 4, 9, 2, dtype=np.float16))
    model.check(device, model.GridSample(x, grid, mode="bilinear"), reference=in_float32)
