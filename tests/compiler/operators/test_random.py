"""The random operators. Each bound is about five standard errors, and every draw that is measured has a seed."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from tests.support.operators import Builder, gpu_session

pytestmark = pytest.mark.host_code
COUNT = 40_000
ERROR = 5 / COUNT**0.5


def test_each_distribution(device):
    model, chances = Builder(22), np.float32([0.1, 0, 0.6, 0.3])
    x = model.input(np.full(COUNT, 0.3, np.float32), free=True)
    logits = model.input(np.float32([[np.log(p) + 500 if p else -np.inf for p in chances]]))
    outputs = [
        model.RandomUniform(shape=[COUNT], low=-1.0, high=3.0, seed=1.0),
        model.RandomNormalLike(x, mean=2.0, scale=0.5, seed=2.0, dtype=TensorProto.DOUBLE),
        model.Bernoulli(x, seed=3.0, dtype=TensorProto.BOOL),
        model.Multinomial(logits, sample_size=COUNT, seed=4.0),
        *model.Dropout(x, 0.25, np.True_, seed=5, outputs=2),
    ]
    uniform, normal, coins, classes, dropped, kept = gpu_session(model.proto(*outputs), device).run(None, model.feeds)
    np.testing.assert_allclose(np.histogram(uniform, 8, (-1, 3))[0] / COUNT, 1 / 8, atol=ERROR / 3)
    below = [np.mean(normal < 2 + 0.5 * deviations) for deviations in (-2, -1, 0, 1, 2)]
    np.testing.assert_allclose(below, [0.0228, 0.1587, 0.5, 0.8413, 0.9772], atol=ERROR / 2)
    np.testing.assert_allclose([coins.mean(), kept.mean()], [0.3, 0.75], atol=ERROR / 2)
    np.testing.assert_allclose(np.bincount(classes[0]) / COUNT, chances, atol=ERROR / 2)
    assert 1 not in classes
    np.testing.assert_allclose(dropped, kept * 0.4, rtol=1e-6)
    series = np.corrcoef([uniform, np.roll(uniform, 1), normal, np.roll(normal, 1), coins, kept])
    np.testing.assert_allclose(series, np.eye(6), atol=ERROR)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_rounding_never_reaches_the_upper_end(device, dtype):
    model = Builder(22)
    y = model.RandomUniformLike(model.input(np.zeros(COUNT, dtype)), seed=1.0)
    (values,) = gpu_session(model.proto(y), device).run(None, model.feeds)
    assert values.dtype == dtype
    assert 0 <= values.min() < 0.01 < 0.99 < values.max() < 1


def test_values_are_new_each_run_and_only_a_seed_repeats_them(device):
    model = Builder()
    seeded, first, second = (model.RandomNormal(shape=[8], **seed) for seed in ({"seed": 7.0}, {}, {}))
    proto = model.proto(seeded, first, second, model.Sub(first, model.Identity(first)))
    sessions = gpu_session(proto, device), gpu_session(proto, device)
    draws = np.array([[session.run(None, {}) for _ in range(2)] for session in sessions])
    np.testing.assert_array_equal(draws[0, :, 0], draws[1, :, 0])
    assert len(np.unique(draws[0, :, 0])) == 16
    assert len(np.unique(draws[:, :, 1:3].reshape(-1, 8), axis=0)) == 8
    assert not draws[:, :, 3].any()


def test_each_turn_of_a_loop_draws_again_but_not_what_was_drawn_before_it(device):
    model = Builder()
    before, body = model.RandomUniform(shape=[2], seed=1.0), model.body()
    _, proceeds = body.parameter(np.int64, ()), body.parameter(bool, ())
    graph = body.graph(proceeds, before, body.RandomUniform(shape=[2], seed=2.0))
    proto = model.proto(*model.Loop(model.input(5), np.True_, outputs=2, body=graph))
    same, fresh = gpu_session(proto, device).run(None, model.feeds)
    assert (len(np.unique(same)), len(np.unique(fresh))) == (2, 10)


def test_a_class_whose_logit_is_not_finite_is_never_drawn(device):
    model = Builder()
    logits = model.input(np.float32([[np.nan, 0, np.inf, -np.inf], [5, np.inf, np.inf, np.nan]]))
    model.check(device, model.Multinomial(logits, sample_size=20))
