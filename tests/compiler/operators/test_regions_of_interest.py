"""RoiAlign and MaxRoiPool."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, noise

pytestmark = pytest.mark.host_code
# Inside, overhanging, a point, outside, and tiny.
BOXES = np.float32([[1, 2, 14.5, 11], [-6, -3, 30, 9], [4, 4, 4, 4], [40, 40, 50, 50], [3.1, 5, 3.4, 5.2]])
IMAGES = np.array([1, 0, 1, 0, 0])


@pytest.mark.parametrize("opset", [pytest.param(10, marks=pytest.mark.full), 16])
def test_roi_align(device, opset):
    model, images = Builder(opset), noise(2, 3, 8, 10)
    inputs = model.input(images, free=[2, 3]), model.input(BOXES, free=[0]), model.input(IMAGES, free=True)
    outputs = [
        model.RoiAlign(*inputs, mode=mode, sampling_ratio=ratio, output_height=2, output_width=3, spatial_scale=0.5)
        for mode, ratio in (("avg", 0), ("avg", 2), ("max", 3))
    ]
    session = model.check(device, *outputs, also=[[images, BOXES[:0], IMAGES[:0]], [noise(2, 3, 1, 1), BOXES, IMAGES]])
    with pytest.raises(rocm_ep.Error, match="out of range"):
        session.run(None, model.feeds | {inputs[2]: IMAGES + 1})


def test_max_roi_pool(device):
    model = Builder()
    boxes = model.input(np.float32(np.column_stack([IMAGES, BOXES])))
    model.check(
        device, model.MaxRoiPool(model.input(noise(2, 3, 8, 10)), boxes, pooled_shape=[2, 3], spatial_scale=0.5)
    )
