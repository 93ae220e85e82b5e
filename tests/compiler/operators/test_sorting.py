"""TopK."""

import ml_dtypes
import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, known, noise

pytestmark = pytest.mark.host_code


def test_ties_keep_their_order_at_any_length(device):
    model = Builder()
    x, k = model.input(noise(2, 777, 3, dtype=np.int32), free=True), model.input([300])
    outputs = [*model.TopK(x, k, outputs=2, axis=1), *model.TopK(x, k, outputs=2, axis=1, largest=0)]
    sizes = [(1, 1, 1), (1, 2, 1), (2, 17, 17), (2, 33, 5), (3, 5, 0), (0, 5, 2)]
    also = [[noise(n, m, 2, dtype=np.int32), np.array([k])] for n, m, k in sizes]

    def stable_sort(feeds):  # onnxruntime 1.30's own TopK dies on an empty batch
        for sign in (-1, 1):
            places = np.argsort(sign * feeds[x], axis=1, kind="stable")[:, : feeds[k][0]]
            yield from (np.take_along_axis(feeds[x], places, axis=1), places)

    session = model.check(device, *outputs, also=also, reference=lambda proto: stable_sort)
    with pytest.raises(rocm_ep.Error, match="only 777"):
        session.run(None, model.feeds | {k: np.array([778])})


@pytest.mark.full
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.int8, np.uint64])
def test_the_ends_of_each_type(device, dtype):
    if np.dtype(dtype).kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x = np.array([5, high - 1, low, high, 5, low + 1], dtype)
    else:
        x = np.array([5, np.inf, -np.inf, np.nan, 5, -0.0], dtype)
    model, largest, smallest = Builder(24), np.array([3, 1, 0, 4]), np.array([2, 5, 0, 4])
    name = model.input(x)
    outputs = [*model.TopK(name, [4], outputs=2), *model.TopK(name, [4], outputs=2, largest=0)]
    outputs += model.TopK(name, [1], outputs=2)
    expected = (array for places in (largest, smallest, largest[:1]) for array in (x[places], places))
    model.check(device, *outputs, reference=known(*expected))


@pytest.mark.full
def test_k_as_an_attribute(device):
    model = Builder(9)
    model.check(device, *model.TopK(model.input(noise(40, 3)), outputs=2, k=7, axis=0))
