import numpy as np
import pytest
from onnx import TensorProto

import rocm_ep
from tests.support.microsoft import MicrosoftBuilder, computed_by
from tests.support.operators import cpu_provider, gpu_session, noise
from tests.support.quantized import codes, scales

ENDS = np.int32([5, 3])


@pytest.mark.full
def test_every_form_of_mask(device):
    model = MicrosoftBuilder()
    projection = model.random(2, 5, 12, free=[0, 1]), noise(12, 40) / 4, noise(40)
    masks = [ENDS, np.int32([5, 4, 1, 2]), np.int32([[1, 1, 0, 1, 0], [1] * 5]), (noise(2, 5, 5) > -1).astype(np.int32)]
    attributes = {"num_heads": 2, "qkv_hidden_sizes": [16, 16, 8], "mask_filter_value": -3.0}
    outputs = [model.contrib("Attention", *projection, model.input(mask, free=True), **attributes) for mask in masks]
    model.check(device, *outputs)


@pytest.mark.full
def test_causal_attention_with_a_cache_or_a_bias(device):
    model = MicrosoftBuilder()
    projection = model.random(2, 3, 16, free=[1]), noise(16, 48) / 4, noise(48)
    past, bias = model.random(2, 2, 2, 4, 8, free=[3]), model.random(1, 2, 3, 3, free=[2, 3])
    attributes = {"num_heads": 2, "unidirectional": 1, "scale": 0.2}
    model.check(
        device,
        *model.contrib("Attention", *projection, None, past, outputs=2, **attributes),
        model.contrib("Attention", *projection, None, None, bias, **attributes),
        also=[[noise(2, 1, 16), noise(2, 2, 2, 7, 8), noise(1, 2, 1, 1)]],
    )


def test_projection_and_attention_are_two_kernels(device):
    model = MicrosoftBuilder()
    x = model.random(2, 5, 16, dtype=np.float16, free=[0, 1])
    y = model.contrib(
        "Attention",
        x,
        noise(16, 48, dtype=np.float16) / 4,
        noise(48, dtype=np.float16),
        model.input(ENDS, free=True),
        num_heads=2,
    )
    assert model.check(device, y).get_stats()["launches"] == 2


@pytest.mark.full
def test_rotary_attention_with_a_square_mask(device):
    model = MicrosoftBuilder(23)
    x, weights, square = model.random(1, 5, 16), noise(16, 48) / 4, np.tril(np.ones((1, 1, 8, 8), np.int32))
    y = model.contrib("Attention", x, weights, None, square, num_heads=2, do_rotary=1, rotary_embedding_dim=4)
    angles = np.outer(range(5), 10000.0 ** -np.array([0, 0.5])).astype(np.float32)[None]
    q, k, v = model.Split(model.MatMul(x, weights), axis=2, num_outputs=3, outputs=3)
    q, k = (
        model.RotaryEmbedding(t, np.cos(angles), np.sin(angles), num_heads=2, rotary_embedding_dim=4) for t in (q, k)
    )
    model.check(
        device, y, reference=computed_by(model, model.Attention(q, k, v, q_num_heads=2, kv_num_heads=2, is_causal=1))
    )


@pytest.mark.full
def test_quantized_attention(device):
    model = MicrosoftBuilder()
    x, weights = model.input(codes(2, 5, 16)), codes(16, 48)
    model.check(
        device,
        model.contrib(
            "QAttention", x, weights, noise(48), scales(), scales(48) / 4, ENDS, np.uint8(128), codes(48), num_heads=2
        ),
    )


def with_float_outputs(proto):
    """ONNX Runtime does not infer the type of the scores."""
    for output in proto.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    return cpu_provider(proto)


@pytest.mark.full
def test_multi_head_attention(device):
    model = MicrosoftBuilder()
    q, k, v = (
        model.random(2, 3, 16, free=[0, 1]),
        model.random(2, 5, 16, free=[0, 1]),
        model.random(2, 5, 8, free=[0, 1]),
    )
    past = [model.random(2, 2, 4, 8, free=[2]) for _ in range(2)]
    model.check(
        device,
        model.contrib("MultiHeadAttention", q, k, v, noise(40), ENDS, noise(2, 1, 3, 5), num_heads=2),
        model.contrib("MultiHeadAttention", q, *past, noise(48), num_heads=2),
        *model.contrib(
            "MultiHeadAttention", q, q, q, noise(48), None, None, *past, num_heads=2, unidirectional=1, outputs=3
        ),
        model.contrib("MultiHeadAttention", q, k, v, num_heads=2, unidirectional=1),
        model.contrib("MultiHeadAttention", q, q, q, None, None, noise(1, 2, 3, 7), *past, num_heads=2, outputs=4)[3],
        reference=with_float_outputs,
    )


@pytest.mark.full
def test_packed_inputs(device):
    model = MicrosoftBuilder()
    packed = model.random(2, 5, 2, 3, 8)
    q, k, v = (model.Reshape(model.Gather(packed, np.int64(i), axis=3), [2, 5, 16]) for i in range(3))
    pair = model.Slice(packed, [1], [3], [3])
    outputs = [model.contrib("MultiHeadAttention", *inputs, num_heads=2) for inputs in ([packed], [q, pair])]
    apart = model.contrib("MultiHeadAttention", q, k, v, num_heads=2)
    model.check(device, *outputs, reference=computed_by(model, apart, model.Identity(apart)))


@pytest.mark.full
def test_a_mask_of_the_wrong_length_is_named(device):
    model = MicrosoftBuilder()
    y = model.contrib(
        "Attention", model.random(2, 5, 8), noise(8, 24), None, model.input(np.int32([1, 2, 3]), free=True), num_heads=2
    )
    with pytest.raises(rocm_ep.Error, match="the mask has 3 elements, for a batch of 2"):
        gpu_session(model.proto(y), device).run(None, model.feeds)


@pytest.mark.full
def test_rotary_embedding(device):
    model = MicrosoftBuilder()
    merged, heads = model.random(2, 3, 32, free=[0, 1]), model.random(2, 4, 3, 8)
    whole, part = ([noise(12, pairs, seed=seed) for seed in (1, 2)] for pairs in (4, 2))
    first, each = model.input(np.int64([7])), model.input(np.int64([[0, 5, 2], [11, 1, 1]]))
    model.check(
        device,
        model.contrib("RotaryEmbedding", merged, first, *whole, scale=2.0),
        model.contrib("RotaryEmbedding", heads, each, *whole, interleaved=1),
        model.contrib("RotaryEmbedding", merged, each, *part, num_heads=4, rotary_embedding_dim=4),
    )


@pytest.mark.host_code
@pytest.mark.parametrize("has_beams", [False, True])
def test_a_cache_of_fixed_capacity(device, has_beams):
    def step(tokens, cached):
        beams = np.random.default_rng(cached).integers(0, 2, (2, 2, 6), np.int32)
        new, past = (
            [noise(4, *shape, seed=i) for i in seeds]
            for shape, seeds in (((tokens, 16), (0, 1, 2)), ((2, 6, 8), (3, 4)))
        )
        return [*new, *past, np.int32([cached]), *[beams] * has_beams]

    model = MicrosoftBuilder()
    inputs = [model.input(array, free=[1] if i < 3 else ()) for i, array in enumerate(step(3, 0))]
    outputs = model.contrib(
        "MultiHeadAttention", *inputs[:3], noise(48), None, None, *inputs[3:], num_heads=2, unidirectional=1, outputs=3
    )
    session = model.check(device, *outputs, also=[step(1, 3), step(2, 2), step(1, 5)])
    with pytest.raises(rocm_ep.Error, match="7 positions overflow a cache of 6"):
        session.run(None, dict(zip(inputs, step(2, 5), strict=True)))


@pytest.mark.host_code
def test_a_mask_of_one_column_hides_nothing(device):
    model = MicrosoftBuilder()
    x, mask = model.random(2, 3, 4), model.input(np.int32([[1], [0]]), free=True)
    outputs = [
        model.contrib("Attention", x, noise(4, 12), noise(12), given, num_heads=2, mask_filter_value=-3e38)
        for given in (mask, np.int32([[0]]))
    ]
    model.check(device, *outputs, also=[[noise(2, 3, 4), np.int32([[1, 0, 1], [0, 1, 1]])]])
