"""CumSum and CumProd."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise
from tests.support.stages import selected


def test_rows_around_each_kernels_limits(device):
    model = Builder()
    x = model.input(noise(2, 20001, dtype=np.int32), free=True)
    outputs = model.CumSum(x, 1), model.CumSum(x, -1, exclusive=1, reverse=1)
    shapes = [(3, 0), (0, 5), (2, 1), (2, 32), (2, 33), (70, 9), (3, 129), (1, 1025), (1, 4096), (2, 4097), (1, 8192)]
    model.check(device, *outputs, also=[[noise(*shape, dtype=np.int32)] for shape in shapes])


@pytest.mark.full
def test_an_axis_that_arrives_as_an_input(device):
    model, x = Builder(11), noise(3, 70, 5, dtype=np.float64)
    y = model.CumSum(model.input(x), model.input(np.int32(0)), reverse=1)
    model.check(device, y, also=[[x, np.array(axis, np.int32)] for axis in (1, -1)])


def test_large_integers_are_exact_and_short_floats_are_added_wide(device):
    model, large = Builder(26), np.arange(100) + (1 << 55)
    factors = np.full(70, 3, np.uint32)
    outputs = [model.CumSum(model.input(x), 0) for x in (large, np.ones(3000, np.float16))]
    outputs.append(model.CumProd(model.input(factors), 0))
    expected = large.cumsum(), np.arange(1, 3001).astype(np.float16), factors.cumprod(dtype=np.uint32)
    model.check(device, *outputs, reference=known(*expected))


@pytest.mark.full
def test_long_columns_side_by_side(device):
    model = Builder()
    y = model.CumSum(model.input(noise(1031, 1021, dtype=np.int32)), 0)
    assert selected(model.proto(y)) == ["Prefix"] * 2
    model.check(device, y)
