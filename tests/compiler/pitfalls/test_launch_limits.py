"""Shapes that overflow a grid's second or third axis, or its number of blocks, if they are mapped to it naively."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise

MANY = 70_000


def test_transposing_a_large_image(device):
    model, x = (
        Builder(),
        (np.arange(1449 * 1449 * 3, dtype=np.int32) % 2039).astype(np.float16).reshape(1, 1449, 1449, 3),
    )
    (y,) = model.check(device, model.Transpose(model.input(x[:, :2], free=[1]), perm=[0, 3, 1, 2])).run(None, {"x0": x})
    np.testing.assert_array_equal(y, x.transpose(0, 3, 1, 2))


def test_more_rows_than_a_grid_has(device):
    model = Builder()
    x = model.input(noise(MANY, 2, 3))
    outputs = model.Softmax(x), model.ArgMax(x, axis=1), model.CumSum(x, 2), model.Conv(x, noise(2, 1, 2), group=2)
    model.check(device, *outputs, model.MaxPool(x, kernel_shape=[2]))


@pytest.mark.full
def test_more_matrices_than_a_grid_has(device):
    model, x = Builder(), noise(MANY, 2, 2)
    name = model.input(x)
    model.check(device, model.MatMul(name, name), reference=known(x @ x))
