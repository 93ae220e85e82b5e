import numpy as np
import pytest

import rocm_ep
from tests.support.microsoft import MicrosoftBuilder, computed_by
from tests.support.operators import noise
from tests.support.quantized import codes, scales
from tests.support.stages import scheduled

HEADS = {"num_heads": 4, "kv_num_heads": 2}
SIZE = 16


def step(tokens, capacity, totals, dtype=np.float32):
    """The first seven inputs."""
    batch = len(totals)
    shapes = [(batch, tokens, heads * SIZE) for heads in (4, 2, 2)] + [(batch, 2, capacity, SIZE)] * 2
    arrays = [noise(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    return [*arrays, np.int32(totals) - 1, np.array(max(totals), np.int32)]


def inputs(model, arrays):
    free = [[0, 1]] * 3 + [[0, 2]] * 2 + [[0], []]
    return [model.input(array, axes) for array, axes in zip(arrays, free, strict=True)]


def tables(pairs, dtype=np.float32):
    angles = noise(32, pairs)
    return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.full
def test_prompt_then_ragged_steps(device, dtype):
    model = MicrosoftBuilder()
    given = inputs(model, step(5, 0, [5, 5], dtype))
    outputs = model.contrib(
        "GroupQueryAttention", *given, *tables(8, dtype), do_rotary=1, local_window_size=4, outputs=3, **HEADS
    )
    steps = [step(1, 5, [6, 3], dtype), step(3, 4, [7], dtype), step(1, 12, [7, 2], dtype), step(2, 12, [2], dtype)]
    model.check(device, *outputs, also=steps)


@pytest.mark.full
def test_options(device):
    model = MicrosoftBuilder()
    given = inputs(model, step(3, 4, [7]))
    packed = model.Concat(*given[:3], axis=2), None, None, *given[3:]

    def attention(*inputs, output=0, **attributes):
        outputs = max(output + 1, 3)
        return model.contrib("GroupQueryAttention", *inputs, outputs=outputs, **attributes, **HEADS)[output]

    bias = noise(1, 4, 3, 7)
    model.check(
        device,
        attention(*packed, *tables(8), np.int64([[9, 3, 20]]), do_rotary=1, rotary_interleaved=1, scale=0.1),
        attention(*given, None, None, None, bias, noise(4), softcap=2.0),
        attention(*given, smooth_softmax=1),
        attention(*given, causal=0),
        *(attention(*given, None, None, None, bias, qk_output=mode, softcap=2.0, output=3) for mode in (1, 2)),
    )


@pytest.mark.full
def test_a_layer_that_shares_a_cache(device):
    model = MicrosoftBuilder()
    arrays = step(1, 6, [6])
    arrays[1:3] = [noise(1, 0, 2 * SIZE)] * 2
    model.check(device, *model.contrib("GroupQueryAttention", *inputs(model, arrays), outputs=3, **HEADS))


@pytest.mark.full
def test_a_layer_reads_an_earlier_layers_cache_where_it_lies(device):
    model = MicrosoftBuilder()
    q, *rest = inputs(model, step(1, 9, [6]))
    y, *cache = model.contrib("GroupQueryAttention", q, *rest, outputs=3, **HEADS)
    none = model.input(noise(1, 0, 2 * SIZE), free=[0])
    z, *_ = model.contrib("GroupQueryAttention", y, none, none, *cache, *rest[-2:], outputs=3, **HEADS)
    assert scheduled(model.proto(z, *cache)) == ["Bundle", "Attention", "Attention"]
    model.check(device, z, *cache, use_tf32=0)


@pytest.mark.full
def test_padded_chunks_and_normalised_heads(device):
    model = MicrosoftBuilder(23)
    q, k, v, *rest = inputs(model, step(4, 12, [7]))
    gains = noise(SIZE, seed=1), noise(SIZE, seed=2)
    y, *_ = model.contrib("GroupQueryAttention", q, k, v, *rest, *[None] * 7, *gains, np.int32([3]), outputs=3, **HEADS)

    def real(x):
        return model.Slice(x, [0], [3], [1])

    q, k = (
        model.Reshape(model.RMSNormalization(model.Reshape(x, [1, 4, -1, SIZE]), gain, epsilon=1e-6), [1, 4, -1])
        for x, gain in zip((q, k), gains, strict=True)
    )
    expected, *_ = model.contrib("GroupQueryAttention", *map(real, (q, k, v)), *rest, outputs=3, **HEADS)
    model.check(device, real(y), reference=computed_by(model, expected))


def test_lengths_that_do_not_fit_are_refused(device):
    model = MicrosoftBuilder()
    session = model.check(
        device, *model.contrib("GroupQueryAttention", *inputs(model, step(1, 5, [6])), outputs=3, **HEADS)
    )
    for last in (-1, 6, 2**31 - 1):
        with pytest.raises(rocm_ep.Error, match="seqlens_k does not fit"):
            session.run(None, model.feeds | {"x5": np.int32([last])})


@pytest.mark.full
def test_padded_prompts_with_no_cache(device):
    model = MicrosoftBuilder()
    q, k, v, _, _, *lengths = inputs(model, step(5, 0, [5, 3]))
    y, *cache = model.contrib("GroupQueryAttention", q, k, v, None, None, *lengths, outputs=3, **HEADS)
    model.check(device, model.Slice(y, [0], [3], [1]), *cache)


@pytest.mark.full
def test_a_sliding_cache(device):
    model = MicrosoftBuilder()
    given = inputs(model, step(9, 6, [9]))
    bias = model.input(noise(1, 1, 9, 9), free=[2, 3])
    y, *cache = model.contrib(
        "GroupQueryAttention",
        *(*given, *tables(8), None, bias),
        do_rotary=1,
        sliding_window_cache=1,
        local_window_size=4,
        outputs=3,
        **HEADS,
    )
    cases = ((1, [7, 12]), (1, [6, 8]), (5, [16]))
    steps = [[*step(tokens, 6, totals), noise(1, 1, tokens, max(totals))] for tokens, totals in cases]
    model.check(device, y, *(model.Slice(x, [0], [4], [2]) for x in cache), also=steps)  # later rows may be stale


@pytest.mark.parametrize(("dtype", "bits", "shape"), [(np.int8, 8, (1,)), (np.uint8, 4, (1, 2, 1, SIZE))])
@pytest.mark.full
def test_a_quantized_cache(device, dtype, bits, shape):
    def arrays(tokens, capacity, totals):
        past = [codes(len(totals), 2, capacity, SIZE * bits // 8, dtype=dtype, seed=seed) for seed in (0, 1)]
        plain = step(tokens, capacity, totals)
        return [*plain[:3], *past, *plain[5:]]

    model = MicrosoftBuilder()
    scale, granularity = scales(*shape, around=4 / 2**bits), "PER_TENSOR" if shape == (1,) else "PER_CHANNEL"
    outputs = model.contrib(
        "GroupQueryAttention",
        *(*inputs(model, arrays(1, 5, [6])), *[None] * 5, scale, scale),
        k_quant_type=granularity,
        v_quant_type=granularity,
        kv_cache_bit_width=bits,
        outputs=3,
        **HEADS,
    )
    model.check(device, *outputs, also=[arrays(4, 0, [4])])


@pytest.mark.full
def test_positions_to_spare(device):
    model, positions = MicrosoftBuilder(), np.int64([[9, 3, 20, 1]])
    given = *inputs(model, step(2, 4, [6])), *tables(8), model.input(positions, free=True)
    outputs = model.contrib("GroupQueryAttention", *given, do_rotary=1, outputs=3, **HEADS)
    model.check(device, *outputs, also=[[*step(3, 0, [3]), positions], [*step(1, 4, [5]), positions[:, :1]]])
