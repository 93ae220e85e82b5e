"""Trilu, EyeLike and OneHot."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.support.operators import Builder, noise

pytestmark = pytest.mark.host_code


def test_diagonals_outside_the_matrix(device):
    model = Builder()
    x, k = model.input(noise(2, 3, 5), free=True), model.input(1)
    eyes = (model.EyeLike(model.Gather(x, 0), k=shift, dtype=TensorProto.INT64) for shift in (-1, 7))
    also = [
        [noise(1, *shape), np.array(k)] for *shape, k in ((4, 2, -2), (3, 3, 1 << 40), (3, 3, -(1 << 40)), (0, 3, 0))
    ]
    model.check(device, model.Trilu(x, k), model.Trilu(x, k, upper=0), *eyes, also=also)


def test_one_hot_ignores_what_is_out_of_range(device):
    model = Builder()
    indices, depth = model.input([[0, -1, 4], [-4, -5, 1 << 33]], free=[0]), model.input(4)
    outputs = [model.OneHot(indices, depth, np.float32([-1, 2]), axis=axis) for axis in (0, 1, -1)]
    model.check(device, *outputs, also=[[np.array([[0, 1, -1]]), np.array(1)]])
