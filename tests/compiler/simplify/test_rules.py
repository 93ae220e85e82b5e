"""Each rewrite applies to its pattern, and leaves alone what only resembles it."""

import numpy as np
import pytest

from rocm_ep._compiler.simplify import simplify
from rocm_ep._graph.load import load_model
from tests.support.operators import Builder, noise

pytestmark = pytest.mark.host_code


def remaining(model, outputs, op_type):
    graph = simplify(load_model(model.proto(*outputs).SerializeToString()).graph)
    return sum(node.op_type == op_type for node in graph.nodes)


def test_layer_and_rms_normalisation(device):
    model = Builder()
    x = model.input(noise(4, 4))

    def pattern(axes=(-1,), mean_axes=None, epsilon=0.1, power=2.0, keepdims=1, centred=True):
        value = model.Sub(x, model.ReduceMean(x, list(mean_axes or axes))) if centred else x
        spread = model.ReduceMean(model.Pow(value, power), list(axes), keepdims=keepdims)
        return model.Div(value, model.Sqrt(model.Add(spread, epsilon)))

    outputs = [pattern(), pattern(axes=[0]), pattern(centred=False), pattern(mean_axes=[0])]
    outputs += pattern(power=4.0), pattern(keepdims=0), pattern(epsilon=np.full((1, 1, 1), 0.1, np.float32))
    outputs += pattern(axes=[1, -1]), pattern(axes=[0, 0], centred=False)
    assert remaining(model, outputs, "Standardize") == 6
    model.check(device, *outputs)


def test_gelu(device):
    model = Builder(17)
    x, other = model.input(noise(9)), model.input(noise(9, seed=1))

    def pattern(root=2**0.5, half=0.5, inner=x):
        return model.Mul(model.Mul(x, half), model.Add(model.Erf(model.Div(inner, root)), 1.0))

    outputs = pattern(), pattern(root=1.41), pattern(half=np.float32([[0.5]])), pattern(inner=other)
    assert remaining(model, outputs, "Gelu") == 1
    model.check(device, *outputs)


def test_batch_normalisation_folds_only_into_a_convolution_that_nothing_else_reads(device):
    model = Builder()
    x, weights, outputs = model.input(noise(1, 4, 3, 3)), model._name(noise(4, 1, 2, 2)), []
    for seed, bias in enumerate([None, noise(4), noise(4, seed=1)]):
        y = model.Conv(x, weights, bias, group=4)
        outputs.append(model.BatchNormalization(y, *noise(3, 4, seed=seed), abs(noise(4)), epsilon=0.2))
    outputs.append(y)
    assert remaining(model, outputs, "BatchNormalization") == 1
    model.check(device, *outputs)


def test_sibling_products_of_different_widths(device):
    model = Builder()
    x = model.input(noise(2, 5), free=[0])
    products = model.Add(noise(8), model.MatMul(x, noise(5, 8))), model.MatMul(x, noise(5, 16))
    outputs = [*(model.Reshape(y, [0, 2, -1]) for y in products), products[0]]
    assert remaining(model, outputs, "MatMul") == 1
    model.check(device, *outputs, also=[[noise(1, 5)]])


@pytest.mark.host_code
def test_sibling_gemms_merge_as_a_diffusion_models_time_embeddings_do(device):
    model = Builder()
    x = model.input(noise(8, 8))
    merging = [model.Gemm(x, noise(8, 8, seed=1), noise(8), transB=1), model.Gemm(x, noise(16, 8), transB=1)]
    merging.append(model.Add(model.Gemm(x, noise(24, 8), transB=1), noise(24)))
    changes = ({"alpha": 2.0}, {"beta": 0.5}, {"transA": 1})
    apart = [model.Gemm(x, noise(8, 8, seed=seed), noise(8), **change) for change in changes for seed in (2, 3)]
    apart += (model.Gemm(x, noise(8, 8, seed=seed), noise(8, 1)) for seed in (4, 5))
    outputs = [model.Unsqueeze(y, [2]) for y in (*merging, *apart)]
    assert remaining(model, outputs, "Gemm") == 1 + len(apart)
    model.check(device, *outputs[:3], use_tf32=0)


@pytest.mark.host_code
def test_queries_that_are_scaled_first_still_join_their_siblings(device):
    model = Builder()
    x = model.input(noise(1, 5, 8))
    q, k, v = (model.MatMul(x, noise(8, 16, seed=seed)) for seed in range(3))
    q, k, v = (model.Reshape(y, [5, 16]) for y in (model.Mul(q, 0.25), k, v))
    y = model.MatMul(model.Softmax(model.MatMul(q, model.Transpose(k))), v)
    assert remaining(model, [y], "MatMul") == 3
    assert model.check(device, y, use_tf32=0).get_stats()["launches"] == 2


def test_duplicates_keep_their_names_for_outputs_and_subgraphs(device):
    model = Builder()
    x = model.input(noise(5))
    first, second, captured = (model.Elu(x, alpha=alpha) for alpha in (0.5, 0.5, 0.5))
    sides = {side: model.body().graph(name) for side, name in (("then_branch", captured), ("else_branch", x))}
    outputs = first, second, model.Elu(x, alpha=0.25), model.If(model.input(True), **sides), model.Identity(x), x
    assert remaining(model, outputs, "Elu") == 2
    model.check(device, *outputs)


@pytest.mark.parametrize(("size", "variance", "is_folded"), [(1, 1, True), (1e-3, 1e-12, False), (1e4, 1e16, False)])
def test_batch_normalisation_does_not_fold_weights_out_of_float16s_range(device, size, variance, is_folded):
    """The last channel is switched off, so its filter may vanish."""
    model, zeros = Builder(), np.zeros(4, np.float32)
    y = model.Conv(model.input(noise(1, 4, 3, 3) * np.float32(size)), noise(4, 4, 1, 1))
    y = model.BatchNormalization(y, np.float32([1, 1, 1, 1e-9]), zeros, zeros, zeros + variance, epsilon=0.0)
    assert remaining(model, [y], "BatchNormalization") == (not is_folded)
    model.check(device, y, fp16_enable=1)


def test_log_softmax(device):
    model = Builder()
    x, other = model.input(noise(4, 4)), model.input(noise(4, 4, seed=1))

    def pattern(peak_of=x, peak_axes=(1,), axes=(1,), keepdims=1):
        shifted = model.Sub(x, model.ReduceMax(peak_of, list(peak_axes)))
        return model.Sub(shifted, model.Log(model.ReduceSum(model.Exp(shifted), list(axes), keepdims=keepdims)))

    outputs = pattern(), pattern(peak_of=other), pattern(peak_axes=[0]), pattern(keepdims=0)
    assert remaining(model, outputs, "LogSoftmax") == 1
    model.check(device, *outputs)


def test_no_pattern_reaches_across_a_cast(device):
    model = Builder()
    x = model.input(noise(4, 8))

    def rounded(value):
        return model.Cast(model.Cast(value, to=10), to=1)

    square, step = rounded(model.Mul(x, x)), model.Add(model.Erf(model.Div(x, 2**0.5)), 1.0)
    outputs = [
        model.Div(x, model.Sqrt(model.Add(model.ReduceMean(square, [1]), 0.1))),
        model.Mul(model.Mul(rounded(x), 0.5), step),
    ]
    assert [remaining(model, outputs, op_type) for op_type in ("Standardize", "Gelu")] == [0, 0]
    model.check(device, *outputs)


def test_constants_are_duplicates_only_if_every_bit_is(device):
    model = Builder()
    x, n = model.input(np.float32([1])), model.input(np.int64([1]))
    outputs = [model.Div(x, zero) for zero in (0.0, -0.0)] + [model.Add(n, np.int64(2**60 + i)) for i in (0, 1)]
    model.check(device, *outputs)
