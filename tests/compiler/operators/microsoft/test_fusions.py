import numpy as np
import pytest

import rocm_ep
from tests.support.microsoft import MicrosoftBuilder, computed_by
from tests.support.operators import assert_close, gpu_session, noise


@pytest.mark.full
def test_activations(device):
    model = MicrosoftBuilder()
    x, bias = model.random(2, 3, 8, free=[0, 1]), noise(8)
    outputs = [model.contrib(name, x) for name in ("Gelu", "FastGelu", "QuickGelu")]
    outputs += [model.contrib(name, x, bias) for name in ("BiasGelu", "FastGelu")]
    model.check(device, *outputs, model.contrib("Trilu", x, np.int64(1), upper=0), also=[[noise(1, 1, 8)]])


@pytest.mark.full
def test_operators_that_the_cpu_provider_lacks(device):
    model = MicrosoftBuilder()
    x, skip, bias, w = model.random(2, 3, 8, free=[0]), model.random(2, 3, 8, free=[0]), noise(8), noise(8, 8)
    total = model.Add(x, bias)
    left, right = model.Split(total, axis=2, num_outputs=2, outputs=2)
    pairs = [
        (model.contrib("BiasAdd", x, bias, skip), model.Add(total, skip)),
        (model.contrib("BiasSplitGelu", x, bias), model.Mul(left, model.Gelu(right))),
        (
            model.contrib("GemmFastGelu", x, w, bias),
            model.Gelu(model.Add(model.MatMul(x, w), bias), approximate="tanh"),
        ),
    ]
    for inner, mask in ((1, noise(2, 1, 8)), (0, noise(1, 3, 8))):
        pairs.append(
            (model.contrib("BiasSoftmax", x, mask, axis=2, is_inner_broadcast=inner), model.Softmax(model.Add(x, mask)))
        )
    ours, theirs = zip(*pairs, strict=True)
    model.check(device, *ours, reference=computed_by(model, *theirs))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.full
def test_skip_normalisations(device, dtype):
    model = MicrosoftBuilder()
    x, skip = model.random(2, 3, 24, dtype=dtype, free=[0, 1]), model.random(3, 24, dtype=dtype, free=[0])
    gamma, beta, bias = (noise(24, dtype=dtype, seed=seed) for seed in range(3))
    model.check(
        device,
        model.contrib("SkipLayerNormalization", x, skip, gamma),
        *model.contrib("SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=4)[::3],
        *model.contrib("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, epsilon=0.1, outputs=4)[::3],
        model.SimplifiedLayerNormalization(x, gamma),
    )


@pytest.mark.full
def test_saved_statistics(device):
    model = MicrosoftBuilder()
    x, skip, gamma = model.random(2, 3, 24), model.random(2, 3, 24), noise(24)
    names = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
    outputs = [y for name in names for y in model.contrib(name, x, skip, gamma, outputs=3)[1:]]
    model.check(device, *outputs, model.SimplifiedLayerNormalization(x, gamma, outputs=2)[1])


def test_large_halves_do_not_overflow(device):
    model = MicrosoftBuilder()
    x, ones = model.input(np.full((1, 1, 1024), 10000, np.float16)), np.ones(1024, np.float16)
    skips = (model.input(np.full((1, 1, 1024), value, np.float16)) for value in (0, 60000))
    outputs = [model.contrib("SkipSimplifiedLayerNormalization", x, skip, ones) for skip in skips]
    np.testing.assert_array_equal(gpu_session(model.proto(*outputs), device).run(None, model.feeds), 1)


def test_embeddings(device):
    model = MicrosoftBuilder()
    words, segments, mask = (
        model.input(np.int32(ids), free=True) for ids in ([[1, 9, 4]] * 2, [[0, 1, 1]] * 2, [[1, 1, 1], [1, 0, 0]])
    )
    word, position, segment, *affine = noise(10, 16), noise(4, 16), noise(2, 16), noise(16), noise(16, seed=1)
    session = model.check(
        device,
        *model.contrib("EmbedLayerNormalization", words, segments, word, position, segment, *affine, mask, outputs=3),
        *model.contrib(
            "EmbedLayerNormalization",
            words,
            None,
            word,
            position,
            None,
            *affine,
            None,
            np.int32([[3, 0, 2]]),
            outputs=2,
        ),
    )
    for bad in (10, -1):
        with pytest.raises(rocm_ep.Error, match="an id is outside word_embedding"):
            session.run(None, model.feeds | {words: np.full((2, 3), bad, np.int32)})


@pytest.mark.full
def test_group_norms(device):
    model = MicrosoftBuilder()
    x, skip, gamma, beta, bias = (
        model.random(2, 3, 5, 8, free=[0, 1, 2]),
        model.random(2, 8),
        noise(8),
        noise(8, seed=1),
        noise(8, seed=2),
    )
    total = model.Add(model.Add(x, model.Unsqueeze(skip, [1, 2])), bias)
    planes = model.Transpose(x, perm=[0, 3, 1, 2])
    y = model.Transpose(
        model.GroupNormalization(model.Transpose(total, perm=[0, 3, 1, 2]), gamma, beta, num_groups=2),
        perm=[0, 2, 3, 1],
    )
    model.check(
        device,
        *model.contrib("SkipGroupNorm", x, gamma, beta, skip, bias, groups=2, activation=1, outputs=2),
        model.contrib("GroupNorm", planes, gamma, beta, groups=4, activation=0, channels_last=0),
        reference=computed_by(
            model, model.Mul(y, model.Sigmoid(y)), total, model.GroupNormalization(planes, gamma, beta, num_groups=4)
        ),
    )


def test_chained_convolutions_each_use_their_own_weights(device):
    model = MicrosoftBuilder()
    y = x = model.random(1, 8, 4, 4)
    activations = [("Relu", []), ("LeakyRelu", [0.3]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.1, 0.4]), ("Tanh", [])]
    for seed, (name, values) in enumerate(activations):
        parameters = {"activation_params": values} if values else {}
        y = model.contrib("FusedConv", y, noise(8, 8, 1, 1, seed=seed) / 2, noise(8), x, activation=name, **parameters)
    model.check(device, y)


@pytest.mark.full
def test_nhwc_convolution_needs_no_copy(device):
    model = MicrosoftBuilder()
    x, w, bias = model.random(1, 5, 6, 16, free=[1, 2]), noise(4, 8, 3, 2), noise(4)
    geometry = {"pads": [1, 0, 1, 1], "strides": [2, 1], "group": 2}
    y = model.contrib("NhwcConv", x, w.transpose(0, 2, 3, 1), bias, **geometry)
    expected = model.Transpose(
        model.Conv(model.Transpose(x, perm=[0, 3, 1, 2]), w, bias, **geometry), perm=[0, 2, 3, 1]
    )
    assert model.check(device, y, reference=computed_by(model, expected)).get_stats()["launches"] == 1


@pytest.mark.full
def test_matrix_products(device):
    model = MicrosoftBuilder()
    a, b, matrix = model.random(4, 2, 3, 5), model.random(6, 2, 3, 4), model.random(4, 5)
    model.check(
        device,
        model.contrib("FusedMatMul", a, b, transA=1, transBatchA=1, transB=1, transBatchB=1, alpha=0.5),
        model.contrib("TransposeMatMul", a, matrix, transB=1),
        model.contrib(
            "FusedGemm",
            matrix,
            noise(5, 3),
            noise(3),
            activation="HardSigmoid",
            activation_alpha=0.3,
            activation_beta=0.1,
        ),
    )


@pytest.mark.parametrize(
    ("inputs", "attributes", "reason"),
    [
        ((noise(8, 24, dtype=np.float64),), {"num_heads": 2}, "differs from another input's"),
        ((noise(8, 24),), {"num_heads": "two"}, "num_heads has the wrong type"),
    ],
)
def test_nodes_that_break_their_schema_are_declined(device, inputs, attributes, reason):
    model = MicrosoftBuilder()
    y = model.contrib("Attention", model.random(1, 2, 8), *inputs, **attributes)
    with pytest.raises(rocm_ep.Error, match=reason):
        gpu_session(model.proto(y), device)


@pytest.mark.host_code
def test_a_fused_convolution_with_its_channels_last(device):
    model = MicrosoftBuilder()
    x, addend, weights, bias = model.random(1, 5, 6, 4), model.random(1, 4, 4, 3), noise(3, 4, 2, 3), noise(3)
    planes = model.Conv(model.Transpose(x, perm=[0, 3, 1, 2]), weights, bias)
    twin = model.Relu(model.Add(model.Transpose(planes, perm=[0, 2, 3, 1]), addend))
    y = model.contrib("NhwcFusedConv", x, weights, bias, addend, activation="Relu")
    model.check(device, y, reference=computed_by(model, twin))


@pytest.mark.host_code
def test_dropout_between_a_bias_and_a_residual(device):
    model, (x, bias, residual) = MicrosoftBuilder(), (noise(50, 8), noise(8), noise(50, 8, seed=1))
    inputs = model.input(x), bias, model.input(residual), 0.25, model.input(False)
    session = gpu_session(model.proto(*model.contrib("BiasDropout", *inputs, seed=1, outputs=2)), device)
    for is_training, share in ((False, 1), (True, 0.75)):
        y, kept = session.run(None, model.feeds | {inputs[-1]: np.array(is_training)})
        assert kept.mean() == pytest.approx(share, abs=0.07 * is_training)
        assert_close(y, (x + bias) * kept / np.float32(share) + residual)


@pytest.mark.host_code
def test_tokens_without_segment_ids_are_in_the_first_segment(device):
    model = MicrosoftBuilder()
    words, tables = model.input(np.int32([[1, 2]])), (noise(5, 4), noise(3, 4), noise(2, 4))
    affine = noise(4, seed=1), noise(4, seed=2)
    model.check(device, *model.contrib("EmbedLayerNormalization", words, None, *tables, *affine, outputs=3))
