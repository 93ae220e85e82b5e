"""The recurrent layers, gates and multimodal rotary embedding of hybrid language models."""

import numpy as np
import pytest

import rocm_ep
from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import assert_close, cpu_provider, gpu_session, in_float32, known, noise, onnx_reference

BATCH, TOKENS = 2, 5
FREE = (0, 1)


def resized(model, tokens, of=TOKENS):
    """The feeds, with another number of tokens."""
    return [np.resize(x, [tokens if size == of else size for size in x.shape]) for x in model.feeds.values()]


def linear_attention(
    model, *, heads, depth=8, columns=6, decays=1, rates=None, window=0, past=True, dtype=np.float32, **rest
):
    queries, keys, values = heads

    def tokens(width, change=lambda x: x):
        return model.input(change(noise(BATCH, TOKENS, width, seed=len(model.inputs))).astype(dtype), FREE)

    inputs = [
        tokens(queries * depth),
        tokens(keys * depth, lambda x: x / np.float32(depth**0.5)),
        tokens(values * columns),
    ]
    shape = (*[window] * (window > 0), BATCH, values, depth, columns)
    inputs.append(model.random(*shape, dtype=dtype, free=[len(shape) - 4]) if past else None)
    rule = rest.get("update_rule", "gated_delta")
    inputs.append(tokens(values * decays, lambda x: -abs(x) / 3) if "gated" in rule else None)
    inputs.append(tokens(rates or values, lambda x: abs(x) / 3) if "delta" in rule else None)
    attributes = {"q_num_heads": queries, "kv_num_heads": values, "state_window": window, **rest}
    return model.contrib("LinearAttention", *inputs, outputs=2, **attributes)


@pytest.mark.host_code  # for CI's time; the slow tests below have both wave sizes
def test_a_gated_delta_layer_as_genai_builds_it(device):
    """A convolution, gates, the recurrence and a gated norm, for a prompt and for one token."""
    model, (keys, values, size) = MicrosoftBuilder(), (1, 2, 32)
    widths = [keys * size, keys * size, values * size]
    x, past = model.random(BATCH, TOKENS, sum(widths), free=FREE), model.random(BATCH, sum(widths), 3, free=[0])
    inputs = model.Transpose(x, perm=[0, 2, 1]), noise(sum(widths), 1, 4) / 8, noise(sum(widths)) / 8, past
    mixed, carried = model.contrib("CausalConvWithState", *inputs, outputs=2, activation="silu")
    q, k, v = model.Split(model.Transpose(mixed, perm=[0, 2, 1]), widths, outputs=3, axis=2)
    a, b = (model.random(BATCH, TOKENS, values, free=FREE) for _ in range(2))
    gates = model.contrib("LinearAttentionGate", a, noise(values), -abs(noise(values, seed=1)), b, outputs=2)
    state, heads = model.random(BATCH, values, size, size, free=[0]), {"q_num_heads": keys, "kv_num_heads": values}
    y, state = model.contrib("LinearAttention", q, k, v, state, *gates, outputs=2, scale=1.0, **heads)
    y = model.contrib("GatedRMSNorm", y, noise(size), model.random(BATCH, TOKENS, values * size, free=FREE))
    session = model.check(device, y, carried, state, also=[resized(model, 1), resized(model, 9)])
    assert session.get_stats()["launches"] <= 6


@pytest.mark.full
def test_linear_attention(device):
    model = MicrosoftBuilder()
    outputs = [
        *linear_attention(model, heads=(4, 2, 2), update_rule="linear", past=False),
        *linear_attention(model, heads=(2, 2, 2), update_rule="gated", depth=7, decays=7, scale=0.5),
        *linear_attention(model, heads=(1, 1, 2), update_rule="delta", depth=72, columns=40, rates=1),
        *linear_attention(model, heads=(2, 1, 4), depth=36, decays=36),
        *linear_attention(model, heads=(1, 1, 1), depth=512, columns=9),
    ]
    model.check(device, *outputs, also=[resized(model, 1)])


@pytest.mark.full
def test_linear_attention_in_float16(device):
    model = MicrosoftBuilder()
    model.check(device, *linear_attention(model, heads=(1, 1, 2), depth=32, dtype=np.float16), reference=in_float32)


@pytest.mark.full
def test_onnxs_own_linear_attention_is_one_launch_for_any_number_of_tokens(device):
    model = MicrosoftBuilder(opset=29)
    inputs = [model.random(BATCH, TOKENS, width, free=FREE) for width in (8, 8, 12)]
    inputs.append(model.random(BATCH, 4, 4, 3, free=[0]))
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    outputs = model.LinearAttention(*inputs, outputs=3, update_rule="linear", **heads)
    session = model.check(device, *outputs, also=[resized(model, 0), resized(model, 20)], reference=onnx_reference)
    assert session.get_stats()["launches"] <= 3  # with the copies of two outputs


def windows(run, feeds, window, axis):
    """The outputs, with the states after each of the last few tokens, from runs on the first so many."""
    tokens = next(iter(feeds.values())).shape[axis]

    def first(count):
        return run({name: x.take(range(count), axis) if x.shape[axis] == TOKENS else x for name, x in feeds.items()})

    y, last = first(tokens)
    counts = range(tokens - window + 1, tokens + 1)
    return y, np.stack([first(count)[1] if count > 0 else np.zeros_like(last) for count in counts])


@pytest.mark.full
@pytest.mark.parametrize("window", [1, 3, 7])
@pytest.mark.parametrize("is_convolution", [False, True], ids=["attention", "convolution"])
def test_a_window_of_states(device, window, is_convolution):
    """The CPU provider has no windows, so it gives each state in a run of its own."""

    def build(window):
        model, leading = MicrosoftBuilder(), [window] * (window > 0)
        if not is_convolution:
            return model, linear_attention(model, heads=(1, 1, 2), window=window)
        x, past = model.random(BATCH, 4, TOKENS, free=[2]), model.random(*leading, BATCH, 4, 2)
        return model, model.contrib(
            "CausalConvWithState", x, noise(4, 1, 3), None, past, outputs=2, state_window=window
        )

    (model, outputs), (plain, plain_outputs) = build(window), build(0)
    feeds = {name: x[-1] if x.ndim > plain.feeds[name].ndim else x for name, x in model.feeds.items()}
    expected = windows(cpu_provider(plain.proto(*plain_outputs)), feeds, window, 2 if is_convolution else 1)
    model.check(device, *outputs, reference=known(*expected))


@pytest.mark.full
def test_gated_delta_net(device):
    model, (keys, values, depth, columns) = MicrosoftBuilder(), (2, 4, 8, 6)

    def layer(*tokens, packed=False, decays=(), biases=(values,), past=True, **attributes):
        def given(*shape, change=lambda x: x / 3):
            return model.input(change(noise(*tokens, *shape, seed=len(model.inputs))), range(len(tokens)))

        inputs = [given(keys, depth), given(keys, depth), given(values, columns)] if not packed else []
        inputs = inputs or [given(2 * keys * depth + values * columns), None, None]
        rule = attributes.get("update_rule", "gated_delta")
        inputs += None, given(values, *decays, change=lambda x: -abs(x)) if "gated" in rule else None
        inputs.append(given(values, change=lambda x: abs(x) / 3) if "delta" in rule else None)
        inputs.append(model.random(BATCH, values, columns, depth, free=[0]) if past else None)
        if "gate_activation" in attributes:
            inputs += noise(values), noise(*biases, seed=1)
        return model.contrib("GatedDeltaNet", *inputs, outputs=2, **attributes)

    qwen = {"gate_activation": "softplus", "beta_activation": "sigmoid", "qk_l2_norm": 1}
    outputs = [
        *layer(BATCH, TOKENS, **qwen),
        *layer(BATCH, TOKENS, packed=True, scale=1.0, **qwen),
        *layer(BATCH * TOKENS, decays=[depth], biases=[values, depth], gate_activation="kda", gate_lower_bound=-2.0),
        *layer(BATCH * TOKENS, packed=True, update_rule="delta"),
        *layer(BATCH, TOKENS, past=False, update_rule="gated"),
    ]
    tiny = [x * np.float32(1e-4) if position < 2 else x for position, x in enumerate(model.feeds.values())]
    model.check(device, *outputs, also=[tiny])


@pytest.mark.full
def test_causal_convolutions(device):
    model = MicrosoftBuilder()

    def convolve(x, taps, past, **attributes):
        inputs = model.random(*x, free=[0, x.index(TOKENS)]), noise(6, 1, taps), noise(6) if past else None
        return model.contrib("CausalConvWithState", *inputs, past and model.random(*past), outputs=2, **attributes)

    outputs = [
        *convolve((BATCH, 6, TOKENS), 3, None),
        *convolve((BATCH, 6, TOKENS), 1, None, activation="swish"),
        *convolve((BATCH, 6, TOKENS), 11, (BATCH, 6, 10)),
        *convolve((BATCH, TOKENS, 2, 3), 3, (BATCH, 4, 2, 3), channels_last=1, dilation=2, activation="silu"),
    ]
    model.check(device, *outputs, also=[resized(model, 1)])


@pytest.mark.full
@pytest.mark.host_code
def test_states_may_be_bound_to_their_own_outputs(device):
    model = MicrosoftBuilder()
    x, past = model.random(BATCH, 600, 1), model.random(BATCH, 600, 3)
    outputs = [*model.contrib("CausalConvWithState", x, noise(600, 1, 4), None, past, outputs=2)]
    outputs += linear_attention(model, heads=(1, 1, 2))
    proto = model.proto(*outputs)
    session = gpu_session(proto, device)
    binding, values = session.io_binding(), {}
    for name, array in model.feeds.items():
        values[name] = rocm_ep.OrtValue.ortvalue_from_numpy(array, "cuda", 0)
        binding.bind_ortvalue_input(name, values[name])
    for name, state in zip(outputs, (None, past, None, "x5"), strict=True):
        binding.bind_ortvalue_output(name, values[state]) if state else binding.bind_output(name, "cuda")
    session.run_with_iobinding(binding)
    for actual, expected in zip(binding.copy_outputs_to_cpu(), cpu_provider(proto)(model.feeds), strict=True):
        assert_close(actual, expected)


@pytest.mark.full
def test_gates_and_multimodal_positions(device):
    model, angles = MicrosoftBuilder(), noise(12, 8) * 3
    x, y = (model.random(BATCH, TOKENS, 32, free=FREE) for _ in range(2))
    positions = model.input(abs(noise(3, BATCH, TOKENS, dtype=np.int64)), (1, 2))

    def rotate(x, pairs, **attributes):
        tables = (function(angles[:, :pairs]) for function in (np.cos, np.sin))
        return model.contrib("MRotaryEmbedding", x, positions, *tables, **attributes)

    partial = {"num_heads": 2, "rotary_embedding_dim": 12}
    outputs = [
        model.contrib("GatedAdd", x, y, model.random(BATCH, TOKENS, 1, free=FREE)),
        model.contrib("GatedRMSNorm", x, noise(16), y, activation="sigmoid", epsilon=0.1),
        rotate(x, 8, mrope_section=[2, 3, 3], num_heads=2),
        rotate(x, 6, mrope_section=[3, 2, 1], mrope_layout=1, scale=0.5, **partial),
        rotate(model.random(BATCH, 2, TOKENS, 16), 8, mrope_section=[1, 3, 4], mrope_layout=1, interleaved=1),
    ]
    model.check(device, *outputs)


@pytest.mark.full
def test_a_projected_gate(device):
    """Only the CUDA provider has it."""
    model, weight = MicrosoftBuilder(), noise(12, 1)
    y = model.contrib("GatedAdd", model.random(3, 8), model.random(3, 8), model.random(3, 12), weight)
    kept, added, gate = model.feeds.values()
    model.check(device, y, reference=known(kept + added / (1 + np.exp(-gate @ weight))))


@pytest.mark.full
@pytest.mark.host_code
def test_bad_inputs_name_their_cause(device):
    model = MicrosoftBuilder()
    session = gpu_session(model.proto(*linear_attention(model, heads=(1, 1, 2))), device)
    with pytest.raises(rocm_ep.Error, match=r"LinearAttention node .* axis 0 of the state has size 1 instead of 2"):
        session.run(None, model.feeds | {"x3": model.feeds["x3"][:1]})
    model = MicrosoftBuilder()
    inputs = model.random(1, 2, 8), model.input(np.full((3, 1, 2), 4)), noise(4, 4), noise(4, 4)
    session = gpu_session(model.proto(model.contrib("MRotaryEmbedding", *inputs, mrope_section=[2, 1, 1])), device)
    with pytest.raises(rocm_ep.Error, match="a position is outside cos_cache"):
        session.run(None, model.feeds)
