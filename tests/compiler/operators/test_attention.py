import ml_dtypes
import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, gpu_session, noise, onnx_reference


def heads(model, *shape, dtype=np.float32, free=()):
    return model.input(noise(*shape, dtype=dtype, seed=len(model.inputs)), free)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_grouped_causal_attention_is_one_kernel(device, dtype):
    model = Builder(25)
    q, k, v = (heads(model, 2, 70, width, dtype=dtype, free=[0, 1]) for width in (96, 32, 48))
    y = model.Attention(q, k, v, q_num_heads=6, kv_num_heads=2, is_causal=1, softcap=5.0)
    sizes = [(1, 1, 9), (2, 0, 3)]
    also = [[noise(b, s, 96, dtype=dtype), *(noise(b, t, w, dtype=dtype) for w in (32, 48))] for b, s, t in sizes]
    session = model.check(device, y, also=also[:1], reference=onnx_reference)
    assert session.get_stats()["launches"] == 1
    assert session.run(None, dict(zip(model.feeds, also[1], strict=True)))[0].shape == (2, 0, 144)


def test_cache_grows_from_nothing_with_no_new_compile(device):
    model = Builder(25)
    q, k, v = (heads(model, 1, count, 5, 8, free=[2]) for count in (4, 2, 2))
    past = [heads(model, 1, 2, 0, 8, free=[2]) for _ in range(2)]
    outputs = model.Attention(q, k, v, None, *past, is_causal=1, left_window_size=3, outputs=3)
    step = [noise(1, count, length, 8, seed=i) for i, (count, length) in enumerate([(4, 1), (2, 1), (2, 1)])]
    session = model.check(device, *outputs, reference=onnx_reference)
    compiled = session.get_stats()["kernels_compiled"]
    feeds = dict(zip(model.feeds, [*step, noise(1, 2, 5, 8), noise(1, 2, 5, 8, seed=9)], strict=True))
    for actual, expected in zip(session.run(None, feeds), onnx_reference(model.proto(*outputs))(feeds), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert session.get_stats()["kernels_compiled"] == compiled


def test_a_masked_row_is_zero_but_nan_survives(device):
    queries, mask = noise(1, 2, 4, 8), np.ones((4, 3), bool)
    queries[0, 1, 2, 0], mask[1] = np.nan, False
    model = Builder(24)
    q, k, v = model.input(queries), heads(model, 1, 2, 5, 8), heads(model, 1, 2, 5, 8)
    bias = model.input(np.where(mask, noise(4, 3), -np.inf).astype(np.float32), free=True)
    model.check(device, model.Attention(q, k, v, mask), model.Attention(q, k, v, bias), reference=onnx_reference)


@pytest.mark.full
def test_heads_and_types_that_cannot_fuse(device):
    model = Builder(23)
    cases = [(136, np.float32), (4, np.float64), (1, ml_dtypes.bfloat16)]
    outputs = [
        model.Attention(*(heads(model, 1, count, 3, size, dtype=dtype) for count in (2, 1, 1)), is_causal=1)
        for size, dtype in cases
    ]
    model.check(device, *outputs, reference=onnx_reference)


@pytest.mark.full
def test_half_scores_do_not_overflow(device):
    model = Builder(23)
    outputs = []
    for size in (64, 136):
        x = model.input(np.full((1, 1, 3, size), 200, np.float16))
        outputs.append(model.Attention(x, x, x))
    for y in gpu_session(model.proto(*outputs), device).run(None, model.feeds):
        np.testing.assert_allclose(y, 200, rtol=1e-3)


def test_heads_that_do_not_divide_are_named(device):
    model = Builder(23)
    y = model.Attention(*(heads(model, 1, count, 3, 8) for count in (3, 2, 2)))
    with pytest.raises(rocm_ep.Error, match="3 query heads cannot share 2 key heads"):
        gpu_session(model.proto(y), device).run(None, model.feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_rotary_embedding_with_constant_tables(device, dtype):
    model = Builder(23)
    x = heads(model, 2, 5, 48, dtype=dtype, free=[0, 1])
    positions = model.input(abs(noise(2, 5, dtype=np.int64)), free=True)
    outputs = [
        model.RotaryEmbedding(
            x,
            *(noise(10, width // 2, dtype=dtype, seed=seed) for seed in (1, 2)),
            positions,
            num_heads=3,
            interleaved=interleaved,
            rotary_embedding_dim=width,
        )
        for interleaved in (0, 1)
        for width in (16, 6)
    ]
    session = model.check(device, *outputs, also=[[noise(1, 1, 48, dtype=dtype), np.array([[9]])]])
    for position in (10, -1):
        with pytest.raises(rocm_ep.Error, match="a position is outside cos_cache"):
            session.run(None, {x: noise(1, 1, 48, dtype=dtype), positions: np.array([[position]])})


@pytest.mark.host_code
def test_caches_start_with_no_past(device):
    model = Builder(23)
    query, key, value = (model.input(noise(2, 2, 3, 8, seed=seed)) for seed in range(3))
    model.check(device, *model.Attention(query, key, value, outputs=3))
