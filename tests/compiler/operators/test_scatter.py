"""Scatters and gathers, with indices that repeat or are out of range."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, gpu_session, in_float32, known, noise

pytestmark = pytest.mark.host_code


def feeds(writers, dtype):
    indices = np.random.default_rng(writers).integers(-5, 5, (writers, 3))
    return [noise(5, 5, 2, dtype=dtype), indices[:, :2], noise(writers, 2, dtype=dtype), indices[:, :, None] // 2]


@pytest.mark.parametrize(
    ("reduction", "dtype"),
    [
        ("none", np.float16),
        ("add", np.float32),
        pytest.param("mul", np.int64, marks=pytest.mark.full),
        pytest.param("max", np.int8, marks=pytest.mark.full),
        pytest.param("min", np.float32, marks=pytest.mark.full),
        pytest.param("add", bool, marks=pytest.mark.full),
    ],
)
def test_repeated_indices_apply_in_order(device, reduction, dtype):
    model = Builder()
    x, indices, updates, places = (model.input(array, free=[0]) for array in feeds(600, dtype))
    spread = model.Expand(model.Unsqueeze(updates, [1]), [1, 3, 2])
    outputs = (
        model.ScatterND(x, indices, updates, reduction=reduction),
        model.ScatterElements(x, model.Concat(places, places, axis=2), spread, reduction=reduction),
    )
    model.check(device, *outputs, also=[feeds(1, dtype), feeds(0, dtype)], reference=in_float32)


@pytest.mark.parametrize(
    ("slots", "within", "free"),
    [
        (16500, (), False),
        pytest.param(16500, (), True, marks=pytest.mark.full),
        pytest.param(4200, (3,), True, marks=pytest.mark.full),
        pytest.param(300, (70,), False, marks=pytest.mark.full),
        pytest.param(1, (2, 5), False, marks=pytest.mark.full),
    ],
)
def test_sums_have_the_bits_of_adding_in_order_however_crowded_the_slots(device, slots, within, free):
    """All but the last have more than one digit's worth of owners."""
    model, writers = Builder(), 4500 // (1 + sum(within) // 20)
    x, updates = noise(slots, *within), noise(writers, *within)
    spread = np.random.default_rng(0).integers(0, slots, (writers, 1))
    inputs = [
        model.input(x, free=free or ()),
        model.input(spread, free=[0] * free),
        model.input(updates, free=free or ()),
    ]
    session = gpu_session(model.proto(model.ScatterND(*inputs, reduction="add")), device)
    for indices in (spread, spread % 5, np.full_like(spread, -1)):
        expected = x.copy()
        np.add.at(expected, indices[:, 0], updates)
        np.testing.assert_array_equal(session.run(None, model.feeds | {inputs[1]: indices})[0], expected)


def test_a_scatter_of_constants_takes_no_launch(device):
    """As an exporter writes the masks of shifted windows."""
    model, mask = Builder(), np.zeros((9, 9), np.float32)
    for value, rows in enumerate(([0, 1, 1], [-1, 4, 1]), 1):
        mask = model.ScatterND(mask, np.array(rows)[:, None], noise(3, 9) * value)
    assert model.check(device, model.Add(model.input(noise(9, 9)), mask)).get_stats()["launches"] == 1


@pytest.mark.parametrize(
    "op_type", ["Gather", "GatherElements", "GatherND", "ScatterND", "ScatterElements"], ids=str.lower
)
def test_an_index_out_of_range_is_an_error_and_the_session_lives_on(device, op_type):
    model = Builder()
    x, indices = model.input(noise(4, 1), free=[0]), model.input([[3], [-4]])
    session = model.check(device, model.node(op_type, x, indices, *[noise(2, 1)] * op_type.startswith("Scatter")))
    (expected,) = session.run(None, model.feeds)
    for bad in (4, -5, 2**32, -(2**63)):
        with pytest.raises(rocm_ep.Error, match="out of range"):
            session.run(None, model.feeds | {indices: np.array([[0], [bad]])})
    with pytest.raises(rocm_ep.Error, match="out of range"):
        session.run(None, model.feeds | {x: noise(0, 1)})
    np.testing.assert_array_equal(session.run(None, model.feeds)[0], expected)


def test_no_index_is_in_range_of_an_axis_that_is_always_empty(device):
    model = Builder()
    y = model.Gather(model.input(noise(0, 2)), model.input([0], free=True))
    session = gpu_session(model.proto(y), device)
    with pytest.raises(rocm_ep.Error, match="out of range"):
        session.run(None, model.feeds)
    assert session.run(None, model.feeds | {"x1": np.zeros(0, np.int64)})[0].shape == (0, 2)


@pytest.mark.full
def test_short_floats_are_added_in_float32(device):
    model = Builder()
    x, ones = model.input(np.float16([0, 1])), model.input(np.ones(4000, np.float16))
    y = model.ScatterElements(x, np.zeros(4000, np.int32), ones, reduction="add")
    model.check(device, y, reference=known(np.float16([4000, 1])))
