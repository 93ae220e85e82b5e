"""Elementwise work whose size is no multiple of a vector."""

import numpy as np
import pytest

from tests.support.operators import Builder, noise
from tests.support.stages import draft

pytestmark = pytest.mark.host_code


def test_vectors_and_then_a_tail(device):
    model = Builder()
    x, bias = model.input(noise(5, 7, 3), free=[0, 1]), model.input(noise(3))
    y = model.Add(model.Relu(x), bias)
    (source,) = draft(model.proto(y)).sources
    assert "start_load<4>" in source.body
    model.check(device, y, also=[[noise(*shape, 3), noise(3)] for shape in ((0, 2), (1, 1), (2, 2), (31, 33))])


@pytest.mark.full
def test_an_odd_number_of_bytes(device):
    model = Builder()
    x = model.input(noise(257, 259, dtype=np.uint8))
    model.check(device, model.Add(x, x), model.Cast(model.Slice(x, [1], [258], [1]), to=10))
