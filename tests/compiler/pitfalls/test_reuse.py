"""Other providers have reused a kernel or its weights for something that only looked the same."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.operators import Builder, gpu_session, noise


def test_layers_of_one_shape_use_their_own_weights(device):
    model = Builder()
    y = model.input(noise(1, 24, 3, 3))
    for seed in range(3):
        weights, bias = noise(24, 24, 1, 1, seed=seed) / 4, noise(24, seed=seed)
        y = model.FusedConv(y, weights, bias, activation="Relu", domain="com.microsoft")
        y = model.Conv(y, noise(24, 1, 3, 3, seed=seed) / 3, group=24, pads=[1] * 4)
    model.check(device, y)


@pytest.mark.host_code
@pytest.mark.parametrize("length", [2, 16, 24])
def test_layers_that_differ_in_one_constant_or_attribute(device, length):
    """A short constant becomes a kernel's arguments, and a long one stays in memory."""
    model, outputs = Builder(), []
    for seed, (epsilon, scale, shift) in enumerate([(1e-5, 0.3, 0), (1e-5, 0.3, 0), (0.5, 0.3, 0), (0.5, 0.7, 1)]):
        x, vector = model.input(noise(length, seed=9)), noise(length, seed=seed)
        rows, table = model.input(noise(3, length), free=[0]), noise(300, length)
        table[-1, -1] = seed  # so that only the last bytes differ
        outputs += [
            model.Mul(model.Add(x, vector), scale),
            model.LayerNormalization(rows, vector, epsilon=epsilon),
            model.Gather(table, model.input([-1, 0])),
            model.Gather(x, np.roll(np.arange(length), seed)),
            model.Pad(rows, [shift, 0, 1 - shift, 0], scale),
        ]
    arrays = [noise(place, length) if array.ndim == 2 else array for place, array in enumerate(model.feeds.values())]
    model.check(device, *outputs, also=[arrays])


@pytest.mark.host_code
def test_models_that_differ_in_one_weight(device):
    for last in (1, 2):
        model, weights = Builder(), noise(40, 40)
        weights[-1, -1] = last
        model.check(device, model.MatMul(model.input(noise(1, 40)), weights))


def test_a_model_follows_each_new_shape(device):
    model = Builder()
    tokens = model.input(np.arange(256)[None] % 9, free=True)
    x = model.Gather(noise(9, 8), tokens)
    y = model.MatMul(model.Softmax(model.MatMul(x, model.Transpose(x, perm=[0, 2, 1]))), x)
    shapes = [(1, 1), (2, 128), (128, 2), (1, 256)]
    also = [[abs(noise(*shape, dtype=np.int64)) % 9] for shape in shapes]
    model.check(device, y, model.ReduceSum(y, [1]), model.Shape(y), also=also)


def test_eight_threads_with_their_own_shapes_share_a_session(device):
    model = Builder()
    x = model.input(noise(1, 8, 6, 6), free=[2])
    y = model.Relu(model.Conv(x, noise(8, 8, 3, 3)))
    outputs = y, model.NonZero(model.Floor(model.Abs(x)))
    feeds = [{x: noise(1, 8, height, 6)} for height in range(3, 11)]
    checked = model.check(device, *outputs, also=[list(feed.values()) for feed in feeds])
    alone, session = [checked.run(None, feed) for feed in feeds], gpu_session(model.proto(*outputs), device)
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(lambda feed: session.run(None, feed), feeds * 6))
    np.testing.assert_equal(together, alone * 6)
