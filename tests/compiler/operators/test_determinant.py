"""Det, against NumPy's."""

import numpy as np
import pytest

from tests.support.operators import Builder, noise


def numpy_determinant(proto):
    return lambda feeds: [np.linalg.det(x.astype(np.float64)).astype(x.dtype) for x in feeds.values()]


@pytest.mark.parametrize("dtype", [np.float32, *(pytest.param(t, marks=pytest.mark.full) for t in (np.float16, float))])
@pytest.mark.host_code
def test_matrices_of_any_size_that_need_pivots_or_are_singular(device, dtype):
    awkward = [np.eye(3)[::-1], np.eye(3)[[1, 2, 0]], np.zeros((3, 3)), [[0, 1, 2], [0, 3, 4], [0, 5, 7]]]
    arrays = [noise(2, 40, 40) / 4, np.array(awkward), noise(3, 1, 1), noise(2, 0, 0), noise(0, 2, 2)]
    first, *others = ([array.astype(dtype)] for array in arrays)
    model = Builder()
    model.check(device, model.Det(model.input(*first, free=True)), also=others, reference=numpy_determinant)
