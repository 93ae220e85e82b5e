"""NonZero, Compress and Unique, whose sizes depend on data."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise


def test_none_some_or_all_are_chosen(device):
    def feeds(rows, columns, fraction):
        x = noise(rows, columns) * (np.random.default_rng(0).random((rows, columns)) < fraction)
        return [x.astype(np.float32), x.any(axis=1)[: max(rows - 1, 0)]]

    model = Builder()
    x, mask = (model.input(array, free=True) for array in feeds(90, 101, 0.02))
    places = model.NonZero(x)
    outputs = places, model.GatherND(x, model.Transpose(places)), model.Compress(x, mask, axis=0)
    model.check(device, *outputs, also=[feeds(3, 4, 0), feeds(3, 4, 1), feeds(0, 4, 1), feeds(1, 1, 1)])


@pytest.mark.host_code
def test_nan_is_not_zero_and_negative_zero_is(device):
    model = Builder()
    outputs = model.NonZero(model.input(np.float16([-0.0, np.nan, 0, 6e-8]))), model.NonZero(model.input(2.5))
    model.check(device, *outputs, reference=known([[1, 3]], [[0]]))


@pytest.mark.host_code
@pytest.mark.parametrize(
    "attributes",
    [
        {"sorted": 0},
        pytest.param({}, marks=pytest.mark.full),
        pytest.param({"axis": 0}, marks=pytest.mark.full),
        pytest.param({"axis": -1, "sorted": 0}, marks=pytest.mark.full),
    ],
)
def test_unique(device, attributes):
    model = Builder()
    arrays = [noise(*shape, dtype=np.int64) % 3 - 1 for shape in ((70, 3), (3, 70), (1, 1))]
    outputs = model.Unique(model.input(arrays[0], free=True), outputs=4, **attributes)
    also = [[array] for array in arrays[1:]] + [[np.zeros((0, 3), np.int64)]] * ("axis" not in attributes)
    model.check(device, *outputs, also=also)
