"""Attention for a few queries over many keys."""

import numpy as np
import pytest

from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import Builder, in_float32, noise
from tests.support.stages import draft, scheduled, texts


def decoding_kernels(proto):
    return [source.body for source in draft(proto).sources if source.symbol.startswith("decoding")]


def cached_step(tokens, totals, heads, size, dtype, capacity=700):
    shapes = [(len(totals), tokens, (heads + 4) * size), *[(len(totals), 2, capacity, size)] * 2]
    arrays = [noise(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    return [*arrays, np.int32(totals) - 1, np.array(max(totals), np.int32)]


@pytest.mark.parametrize(
    ("heads", "size", "dtype", "options"),
    [
        pytest.param(
            6, 64, np.float16, {"local_window_size": 400, "softcap": 3.0, "smooth_softmax": 1}, marks=pytest.mark.full
        ),
        pytest.param(2, 16, np.float32, {}, marks=pytest.mark.full),
        pytest.param(14, 80, np.float32, {"local_window_size": 5}, marks=pytest.mark.full),
        pytest.param(18, 128, np.float16, {"softcap": 3.0}, marks=pytest.mark.full),
        pytest.param(4, 256, np.float16, {"smooth_softmax": 1}, marks=pytest.mark.full),
    ],
)
def test_ragged_batches_of_tokens_and_a_prompt(device, heads, size, dtype, options):
    def step(tokens, totals):
        return cached_step(tokens, totals, heads, size, dtype)

    model, free = MicrosoftBuilder(), [[0, 1], [0, 2], [0, 2], [0], []]
    packed, *cache = map(model.input, step(1, [690, 3, 300]), free)
    sinks = [None] * 4 + [noise(heads, dtype=dtype) + 4] if "smooth_softmax" in options else []
    outputs = model.contrib(
        "GroupQueryAttention", packed, None, None, *cache, *sinks, num_heads=heads, kv_num_heads=2, outputs=3, **options
    )
    (kernel,) = decoding_kernels(model.proto(*outputs))
    assert "HIDES_KEYS = true" in kernel
    later = [step(1, [1]), step(3, [600]), step(20, [20]), step(20, [420])]
    session = model.check(device, *outputs, also=later, reference=in_float32, use_tf32=0)
    first, *again = (session.run(outputs[:1], model.feeds)[0] for _ in range(3))
    assert all(np.array_equal(first, y) for y in again)


def test_repeated_heads_are_read_once_under_any_mask(device):
    def step(keys):
        mask = np.where(np.arange(keys) < np.array([[0], [keys - 2]]), -np.inf, noise(2, keys)).astype(np.float32)
        return [noise(2, 6, 1, 20), noise(2, 2, keys, 20), noise(2, 2, keys, 12), mask.reshape(2, 1, 1, keys)]

    def repeated(x, size):
        return model.Reshape(model.Expand(model.Unsqueeze(x, [2]), [1, 1, 3, 1, 1]), [2, 6, -1, size])

    model = Builder()
    q, k, v, mask = map(model.input, step(900), [[], [2], [2], [3]])
    scores = model.Add(model.MatMul(q, model.Transpose(repeated(k, 20), perm=[0, 1, 3, 2])), mask)
    y = model.MatMul(model.Softmax(scores), repeated(v, 12))
    (kernel,) = decoding_kernels(model.proto(y))
    assert "Decoding<Problem, float, 256, 3, " in kernel
    model.check(device, y, also=[step(3)])


@pytest.mark.full
def test_nan_among_the_keys_shows_and_no_keys_give_zeros(device):
    model, keys = Builder(), noise(2, 600, 64)
    keys[1, 599, 5] = np.nan
    q, k, v = model.input(noise(2, 1, 64)), model.input(keys, free=[1]), model.input(noise(2, 600, 7), free=[1])
    y = model.MatMul(model.Softmax(model.MatMul(q, model.Transpose(k, perm=[0, 2, 1]))), v)
    session = model.check(device, y, reference=lambda _: lambda feeds: [softmax(feeds[q] @ keys.mT) @ feeds[v]])
    (empty,) = session.run(None, {q: noise(2, 1, 64), k: keys[:, :0], v: noise(2, 0, 7)})
    np.testing.assert_array_equal(empty, np.zeros((2, 1, 7), np.float32))


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def test_a_sequence_that_attends_to_itself_compiles_no_decoding():
    model = Builder()
    x = model.input(noise(2, 5, 16), free=[0, 1])
    y = model.MatMul(model.Softmax(model.MatMul(x, model.Transpose(x, perm=[0, 2, 1]))), x)
    assert "= Attention" in texts(model.proto(y))["3-selection.txt"]
    assert decoding_kernels(model.proto(y)) == []


def test_a_layers_rotation_and_cache_writes_share_a_launch():
    model, angles = MicrosoftBuilder(), noise(700, 32)
    packed, *cache = map(model.input, cached_step(1, [9], 4, 64, np.float32))
    given = packed, None, None, *cache, np.cos(angles), np.sin(angles)
    outputs = model.contrib("GroupQueryAttention", *given, num_heads=4, kv_num_heads=2, do_rotary=1, outputs=3)
    assert scheduled(model.proto(*outputs)) == ["Bundle", "Attention"]
    assert "Fetched_value = Source<" in decoding_kernels(model.proto(*outputs))[0]


@pytest.mark.host_code
@pytest.mark.parametrize("options", [{}, pytest.param({"fp16_enable": 1}, marks=pytest.mark.full)])
def test_a_growing_cache_is_written_once_and_read_from_its_output(device, options):
    def step(cached):
        return [noise(1, 2, length, 16, seed=seed) for seed, length in enumerate((1, 1, 1, cached, cached))]

    model = Builder()
    q, k, v, past_k, past_v = (model.input(array, free=[2] * (i > 2)) for i, array in enumerate(step(5)))
    k, v = model.Concat(past_k, model.Neg(k), axis=2), model.Concat(past_v, v, axis=2)
    y = model.MatMul(model.Softmax(model.MatMul(q, model.Transpose(k, perm=[0, 1, 3, 2]))), v)
    proto = model.proto(y, k, v)
    assert scheduled(proto) == ["Bundle", "Attention"]
    assert texts(proto)["4-schedule.txt"].count("writes:") == 3
    session = model.check(device, y, k, v, also=[step(0)], **options)
    np.testing.assert_array_equal(session.run([v], model.feeds)[0][:, :, :5], model.feeds[past_v])


def test_work_that_needs_a_cache_as_it_was_stays_before_its_update():
    model = Builder(24)
    cache, new, start = model.input(noise(1, 1, 130, 8)), model.input(noise(1, 1, 1, 8)), model.input(np.int64([0]))
    q = model.Neg(model.Slice(cache, [0], [1], [2]))
    present = model.TensorScatter(cache, new, start)
    proto = model.proto(model.Attention(q, present, present), present)
    assert scheduled(proto) == ["Map", "Update", "Attention"]
