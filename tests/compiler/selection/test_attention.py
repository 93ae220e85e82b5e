"""The fused kernel's heads, layouts and skipped tiles."""

import numpy as np
import pytest

from tests.support.operators import Builder, in_float32, known, noise, onnx_reference
from tests.support.stages import draft, selected


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("head", "value_head"), [(40, 40), (80, 24), (160, 160)])
def test_long_and_ragged_heads_with_keys_either_way(every_device, dtype, head, value_head):
    model = Builder()
    q = model.input(noise(2, 70, head, dtype=dtype) / dtype(head**0.5), free=[1])
    v = model.input(noise(2, 77, value_head, dtype=dtype))
    keys = (
        model.input(noise(2, head, 77, dtype=dtype)),
        model.Transpose(model.input(noise(2, 77, head, dtype=dtype)), perm=[0, 2, 1]),
    )
    outputs = [model.MatMul(model.Softmax(model.MatMul(q, k)), v) for k in keys]
    assert selected(model.proto(*outputs)) == ["Attention"] * 2
    first, *rest = model.feeds.values()
    model.check(every_device, *outputs, also=[[first[:, :1], *rest]], reference=in_float32, use_tf32=0)


def test_a_head_that_no_tile_holds_is_not_fused(device):
    model = Builder()
    q, k, v = (model.input(noise(*shape) / 4) for shape in ((20, 256), (256, 30), (30, 256)))
    y = model.MatMul(model.Softmax(model.MatMul(q, k)), v)
    assert [selected(model.proto(y), target) == ["Attention"] for target in ("gfx1100", "sm_90")] == [False, True]
    model.check(device, y, use_tf32=0)


def skips(model, y):
    return all("HIDES_KEYS = true" in s.body for s in draft(model.proto(y)).sources if s.symbol.startswith("attention"))


def test_a_causal_mask_and_a_window_limit_the_keys(device):
    model = Builder(25)
    q, k, v = (model.input(noise(1, heads, 200, 16, seed=seed)) for seed, heads in enumerate((4, 2, 2)))
    outputs = model.Attention(q, k, v, is_causal=1), model.Attention(q, k, v, is_causal=1, left_window_size=70)
    assert [skips(model, y) for y in (*outputs, model.Attention(q, k, v))] == [True, True, False]
    model.check(device, *outputs, reference=onnx_reference, use_tf32=0)


def test_keys_past_a_length_from_data_are_never_read(device):
    q, k, v = (noise(3, 1, length, 16, seed=seed) for seed, length in enumerate((1, 300, 300)))
    lengths, expected = np.array([65, 300, 1]), np.zeros_like(q)
    for item, length in enumerate(lengths):
        weights = np.exp(q[item] @ k[item, 0, :length].T / 4)
        expected[item] = weights / weights.sum() @ v[item, 0, :length]
        k[item, :, length:] = v[item, :, length:] = np.nan
    model = Builder(24)
    y = model.Attention(*map(model.input, (q, k, v)), None, None, None, model.input(lengths))
    model.check(device, y, reference=known(expected), use_tf32=0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_scores_that_keep_rising_slowly_or_by_leaps(device, dtype):
    """The running peak lags behind the first kind, and must follow the second."""
    q, k, v = np.zeros((40, 16), dtype), np.zeros((16, 700), dtype), noise(700, 16, dtype=dtype)
    q[:, 0], k[0] = np.geomspace(1 / 64, 512, 40) * (-1) ** np.arange(40), np.arange(700) / 8
    model = Builder()
    scores = model.Mul(model.MatMul(model.input(q), model.input(k)), dtype(0.25))
    model.check(device, model.MatMul(model.Softmax(scores), model.input(v)), reference=in_float32)
