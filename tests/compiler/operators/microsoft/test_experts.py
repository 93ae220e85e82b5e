import numpy as np
import pytest

from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._runtime.registry import open_provider
from tests.support.emulated_hip import EmulatedHip
from tests.support.operators import Builder, cpu_provider, gpu_session, known, noise
from tests.support.stages import draft

MICROSOFT = "com.microsoft"
EXPERTS, WIDTH, INNER = 5, 64, 32
GPT_OSS = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.702, "activation_beta": 1.0}
GPT_OSS |= {"swiglu_limit": 1.5, "normalize_routing_weights": 1}
full = pytest.mark.full


def feeds(tokens, dtype=np.float32):
    return [noise(1, tokens, WIDTH, dtype=dtype), noise(tokens, EXPERTS, dtype=dtype)]


def routed(model, tokens, dtype=np.float32, *, free=False):
    x, logits = feeds(tokens, dtype)
    return model.input(x, free=[1] * free), model.input(logits, free=[0] * free)


def weights(columns, depth, seed=0):
    return noise(EXPERTS, columns, depth, seed=seed) / np.float32(depth**0.5)


def quantized(columns, depth, bits, block, dtype, seed):
    """Codes, scales, bias and zero points."""
    rng, groups = np.random.default_rng(seed), (EXPERTS, columns, *([depth // block] if block else []))
    return (
        rng.integers(0, 256, (EXPERTS, columns, depth * bits // 8), np.uint8),
        (rng.uniform(1, 3, groups) / (1 << bits) / depth**0.5).astype(dtype),
        noise(EXPERTS, columns, dtype=dtype),
        rng.integers(0, 256, (*groups[:-1], -(-groups[-1] * bits // 8)), np.uint8),
    )


def quantized_mixture(model, inputs, dtype=np.float32, *, bits=4, block=32, zeros=False, shares=(), **attributes):
    fc1, fc2 = quantized(2 * INNER, WIDTH, bits, block, dtype, 1), quantized(WIDTH, INNER, bits, block, dtype, 2)
    zero_points = (fc1[3], fc2[3], None) if zeros else (None,) * 3
    attributes = {**GPT_OSS, "expert_weight_bits": bits, **({"block_size": block} if block else {}), **attributes}
    return model.QMoE(
        *inputs, *fc1[:3], *fc2[:3], *[None] * 3, *zero_points, *shares, k=2, domain=MICROSOFT, **attributes
    )


def test_a_token_of_a_quantized_mixture(device):
    model = Builder()
    model.check(device, quantized_mixture(model, routed(model, 1)))


@full
@pytest.mark.parametrize(
    ("dtype", "bits", "block", "zeros"),
    [(np.float16, 4, 32, False), (np.float32, 4, 16, True), (np.float32, 4, 0, True), (np.float32, 8, 0, False)],
)
def test_quantized_mixtures_for_tokens_and_prompts(device, dtype, bits, block, zeros):
    model = Builder()
    y = quantized_mixture(model, routed(model, 1, dtype, free=True), dtype, bits=bits, block=block, zeros=zeros)
    model.check(device, y, also=[feeds(tokens, dtype) for tokens in (5, 6, 90, 170)])


@full
@pytest.mark.parametrize("normalize", [0, 1])
def test_shares_that_are_given(device, normalize):
    model = Builder()
    shares = [abs(noise(3, EXPERTS, seed=1))]
    model.check(device, quantized_mixture(model, routed(model, 3), shares=shares, normalize_routing_weights=normalize))


@full
def test_quantized_shares_are_normalized_only_if_asked(device):
    """The CPU provider's QMoE always normalises a softmax. Its MoE does not, so it is given the shares instead."""
    model, other, logits = Builder(), Builder(), feeds(3)[1]
    shares = [np.exp(logits) / np.exp(logits).sum(1, keepdims=True)]
    given = other.proto(quantized_mixture(other, routed(other, 3), shares=shares, normalize_routing_weights=0))
    y = quantized_mixture(model, routed(model, 3), normalize_routing_weights=0)
    model.check(device, y, reference=lambda _: cpu_provider(given))


@pytest.mark.parametrize(("tokens", "skeleton", "launches"), [(1, "gemv", 2), (200, "gemm", 3)])
def test_experts_are_multiplied_packed_and_all_at_once(tokens, skeleton, launches):
    model = Builder()
    drafted = draft(model.proto(quantized_mixture(model, routed(model, tokens))))
    products = [source for source in drafted.sources if source.symbol.startswith("gem")]
    assert all(source.symbol.startswith(skeleton) and "CODE_BITS = 4" in source.body for source in products)
    assert (
        sum(
            isinstance(group.primitive, Gemm) and not group.primitive.is_twin
            for group in drafted.variants[0].schedule.groups()
        )
        == launches
    )


@full
@pytest.mark.parametrize(
    "attributes", [GPT_OSS, *({"activation_type": a} for a in ("relu", "gelu", "silu", "identity"))]
)
def test_mixtures_of_floats(device, attributes):
    """Also where logits tie, and where all tokens go the same way."""
    model, columns = Builder(), INNER * (1 + (attributes is GPT_OSS))
    layers = (weights(columns, WIDTH), noise(EXPERTS, columns), weights(WIDTH, INNER), noise(EXPERTS, WIDTH))
    y = model.MoE(*routed(model, 2, free=attributes is GPT_OSS), *layers, k=3, domain=MICROSOFT, **attributes)
    others = [[x, logits * scale] for x, logits in map(feeds, (2, 70)) for scale in (0, 1)]
    model.check(device, y, also=others if attributes is GPT_OSS else ())


def swish(x):
    return x / (1 + np.exp(-x))


def sparse_mixer(logits):
    """Phi-3.5-MoE's two experts and their shares, for one token."""
    left = logits.astype(float)
    for _ in range(2):
        best = left.argmax()
        close = (left[best] - logits <= 0.02 * np.maximum(abs(logits), left[best])) & np.isfinite(left)
        yield best, 1 / np.exp(logits[close] - left[best]).sum()
        left[best] = -np.inf


@full
@pytest.mark.parametrize("tokens", [3, 40])
@pytest.mark.parametrize("form", ["fc3", "halves"])
def test_forms_that_the_cpu_provider_lacks(device, form, tokens):
    model, (gate, up), down = Builder(), (weights(INNER, WIDTH, seed) for seed in (1, 2)), weights(WIDTH, INNER)
    x, logits = noise(tokens, WIDTH), 3 + noise(tokens, EXPERTS) / 10
    if form == "fc3":
        layers, attributes = (gate, None, down, None, up), {"activation_type": "silu"}
    else:
        layers, attributes = (
            (np.concatenate([gate, up], 1), None, down),
            {"activation_type": "swiglu", "swiglu_fusion": 2},
        )
    y = model.MoE(model.input(x), model.input(logits), *layers, k=2, use_sparse_mixer=1, domain=MICROSOFT, **attributes)
    expected = [
        sum(share * down[e] @ (swish(gate[e] @ row) * (up[e] @ row)) for e, share in sparse_mixer(scores))
        for row, scores in zip(x, logits, strict=True)
    ]
    model.check(device, y, reference=known(np.array(expected, np.float32)))


@full
@pytest.mark.host_code
def test_a_token_costs_no_more_for_experts_that_it_does_not_choose(device):
    def cost(experts):
        model = Builder()
        layers = noise(experts, 512, 256), None, noise(experts, 256, 512)
        y = model.MoE(model.input(noise(1, 256)), model.input(noise(1, experts)), *layers, k=2, domain=MICROSOFT)
        session = model.check(device, y)
        hip.take_counts()
        session.run(None, model.feeds)
        return hip.take_counts().wave_steps

    if not device.emulate:
        pytest.skip("needs the emulated device's counts")
    hip = EmulatedHip.under(open_provider(device.provider))
    assert 0 < cost(32) < 1.1 * cost(2)


@full
def test_no_tokens(device):
    model = Builder()
    proto = model.proto(quantized_mixture(model, routed(model, 1, free=True)))
    (y,) = gpu_session(proto, device).run(None, dict(zip(model.feeds, feeds(0), strict=True)))
    assert y.shape == (1, 0, WIDTH)


@pytest.mark.host_code
def test_prepacked_weights_are_declined(device):
    model = Builder()
    fc1, fc2 = quantized(2 * INNER, WIDTH, 4, 32, np.float32, 1), quantized(WIDTH, INNER, 4, 32, np.float32, 2)
    layers = (*fc1[:3], fc2[0].reshape(EXPERTS, INNER, -1), *fc2[1:3])
    y = model.QMoE(*routed(model, 1), *layers, k=2, block_size=32, domain=MICROSOFT, **GPT_OSS)
    with pytest.raises(Exception, match="prepacked"):
        gpu_session(model.proto(y), device)
