"""Where past and present share a buffer, a token touches only the rows that are in use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import rocm_ep
from rocm_ep._runtime.registry import open_provider
from tests.support.emulated_hip import EmulatedHip
from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import assert_close, gpu_session, noise

HEADS, SIZE = 2, 16
WIDTH = HEADS * SIZE


def group_query_attention(model, packed, caches):
    last, total = model.input(np.int32([0])), model.input(np.int32(1))
    heads = {"num_heads": HEADS, "kv_num_heads": HEADS}
    outputs = model.contrib("GroupQueryAttention", packed, None, None, *caches, last, total, outputs=3, **heads)
    return outputs, lambda seen, new: {last: np.int32([seen + new - 1]), total: np.array(seen + new, np.int32)}


def multi_head_attention(model, packed, caches):
    length, qkv = model.input(np.int32([0])), model.Split(packed, axis=2, num_outputs=3, outputs=3)
    given = *qkv, None, None, None, *caches, length
    outputs = model.contrib("MultiHeadAttention", *given, num_heads=HEADS, unidirectional=1, outputs=3)
    return outputs, lambda seen, new: {length: np.int32([seen])}


def attention_with_projection(model, packed, caches):
    length, shared = model.input(np.int32([0])), {"past_present_share_buffer": 1}
    given = packed, np.eye(3 * WIDTH, dtype=np.float32), None, None, *caches, None, length
    outputs = model.contrib("Attention", *given, num_heads=HEADS, unidirectional=1, outputs=2, **shared)
    return outputs, lambda seen, new: {length: np.int32([seen])}


def scatter_and_attention(model, packed, caches):
    start, end = model.input(np.int64([0])), model.input(np.int64([1]))
    q, *fresh = (
        model.Transpose(model.Reshape(x, [1, -1, HEADS, SIZE]), perm=[0, 2, 1, 3])
        for x in model.Split(packed, axis=2, num_outputs=3, outputs=3)
    )
    presents = [model.TensorScatter(cache, x, start) for cache, x in zip(caches, fresh, strict=True)]
    y = model.Attention(q, *presents, None, None, None, end, is_causal=1)
    outputs = model.Reshape(model.Transpose(y, perm=[0, 2, 1, 3]), [1, -1, WIDTH]), *presents
    return outputs, lambda seen, new: {start: np.int64([seen]), end: np.int64([seen + new])}


@dataclass(frozen=True)
class Layer:
    build: Callable
    overflow: str
    cache_shapes: tuple = ((1, HEADS),) * 2  # before the rows and the features


LAYERS = [
    pytest.param(Layer(group_query_attention, "passed its capacity"), id="GroupQueryAttention"),
    *(
        pytest.param(layer, id=name, marks=pytest.mark.full)
        for name, layer in {
            "MultiHeadAttention": Layer(multi_head_attention, "overflow a cache"),
            "Attention": Layer(attention_with_projection, "overflow a cache", ((2, 1, HEADS),)),
            "TensorScatter": Layer(scatter_and_attention, "write index is out of range"),
        }.items()
    ),
]


class Generation:
    """Its caches start full of NaN, which no result may show."""

    def __init__(self, device, layer, capacity):
        model = MicrosoftBuilder(24)
        self.packed = model.input(noise(1, 1, 3 * WIDTH), free=[1])
        arrays = [np.full((*shape, capacity, SIZE), np.nan, np.float32) for shape in layer.cache_shapes]
        pasts = [model.input(array, free=[array.ndim - 2]) for array in arrays]
        (y, *presents), self.lengths = layer.build(model, self.packed, pasts)
        self.session = gpu_session(model.proto(y, *presents), device)
        self.binding, self.seen = self.session.io_binding(), 0
        self.binding.bind_output(y)
        self.caches = [rocm_ep.OrtValue.ortvalue_from_numpy(array, "cuda", 0) for array in arrays]
        for past, present, cache in zip(pasts, presents, self.caches, strict=True):
            self.binding.bind_ortvalue_input(past, cache)
            self.binding.bind_ortvalue_output(present, cache)

    def step(self, tokens, **feeds):
        for name, array in ({self.packed: tokens} | self.lengths(self.seen, tokens.shape[1]) | feeds).items():
            self.binding.bind_cpu_input(name, array)
        self.session.run_with_iobinding(self.binding)
        self.seen += tokens.shape[1]
        return self.binding.get_outputs()[0].numpy()

    def keys_and_values(self):
        return np.concatenate([cache.numpy() for cache in self.caches]).reshape(2, HEADS, -1, SIZE)


def in_heads(packed):
    return packed.reshape(-1, 3, HEADS, SIZE).transpose(1, 2, 0, 3)


def causal_attention(packed):
    q, k, v = in_heads(packed)
    weights = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.float32(SIZE**0.5)))
    return (weights / weights.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(1, -1, WIDTH)


@pytest.mark.host_code
@pytest.mark.parametrize("layer", LAYERS)
def test_tokens_fill_the_cache_and_cannot_pass_its_end(device, layer):
    generation, text = Generation(device, layer, 12), noise(1, 13, 3 * WIDTH)
    results = [generation.step(tokens) for tokens in np.split(text[:, :11], [6, 7, 8, 10], axis=1)]
    assert_close(np.concatenate(results, axis=1), causal_attention(text[:, :11]))
    before = generation.keys_and_values()
    assert_close(before[:, :, :11], in_heads(text[:, :11])[1:])
    assert np.isnan(before[:, :, 11:]).all()
    with pytest.raises(rocm_ep.Error, match=layer.overflow):
        generation.step(text[:, 11:])
    np.testing.assert_array_equal(generation.keys_and_values(), before)
    assert_close(generation.step(text[:, 11:12]), causal_attention(text)[:, 11:12])


@pytest.mark.host_code
def test_a_length_on_the_device_cannot_pass_the_end_either(device):
    generation, text = Generation(device, LAYERS[0].values[0], 4), noise(1, 5, 3 * WIDTH)
    generation.step(text[:, :4])
    before = generation.keys_and_values()
    with pytest.raises(rocm_ep.Error, match="If the cache is full, give a larger one"):
        generation.step(text[:, 4:], x4=np.array(4, np.int32))  # as with a mask of fixed size
    np.testing.assert_array_equal(generation.keys_and_values(), before)


@pytest.mark.host_code
@pytest.mark.parametrize("layer", LAYERS)
def test_a_large_cache_costs_a_token_no_more_than_a_small_one(device, layer):
    if not device.emulate:
        pytest.skip("needs the emulated device's counts")

    def cost(capacity):
        generation = Generation(device, layer, capacity)
        generation.step(noise(1, 9, 3 * WIDTH))
        hip.take_counts()
        generation.step(noise(1, 1, 3 * WIDTH))
        return hip.take_counts()

    hip = EmulatedHip.under(open_provider(device.provider))
    small = cost(64)
    assert small.wave_steps > 0
    assert cost(32768) == small
