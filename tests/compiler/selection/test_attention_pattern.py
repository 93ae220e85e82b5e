"""Fused attention keeps the model's range and rounding."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise
from tests.support.stages import draft, selected

pytestmark = pytest.mark.host_code


def heads(model, size=1.0, dtype=np.float32):
    return [model.input((noise(*shape) * size).astype(dtype)) for shape in ((3, 16), (16, 5))]


def attention(model, q, k, between=lambda weights: weights, dtype=np.float32):
    return model.MatMul(between(model.Softmax(model.MatMul(q, k))), model.input(noise(5, 16, dtype=dtype)))


def kernels(model, y, **options):
    return [type(g.primitive).__name__ for g in draft(model.proto(y), **options).variants[0].schedule.groups()]


@pytest.mark.parametrize(("fp16_enable", "sizes"), [(0, [1e20, 1e-25]), (1, [1e5, 1e-8])])
def test_a_scale_that_keeps_the_operands_in_range_stays_before_the_product(device, fp16_enable, sizes):
    model = Builder()
    outputs = [attention(model, *(model.Div(x, size) for x in heads(model, size))) for size in sizes]
    assert [kernels(model, y, fp16_enable=fp16_enable) for y in outputs] == [["Attention"]] * 2
    model.check(device, *outputs, fp16_enable=fp16_enable)


@pytest.mark.parametrize("is_computed", [False, True])
def test_the_usual_scale_keeps_a_query_within_float16(device, is_computed):
    model = Builder()
    q, k = model.input(np.sign(noise(3, 16)) * 2e5), model.input(np.sign(noise(16, 5)) * 2.0**-14)
    y = attention(model, model.Mul(model.Neg(q) if is_computed else q, 0.25), k)
    assert kernels(model, y, fp16_enable=True) == ["Map"] * is_computed + ["Attention"]
    model.check(device, y, fp16_enable=1)


@pytest.mark.parametrize("scaled", [0, 1])
@pytest.mark.parametrize(("scale", "stored"), [(0.25, np.float16), (1e-5, np.float32)])
def test_only_a_modest_scale_leaves_a_merged_projection_in_float16(scaled, scale, stored):
    model = Builder()
    x = model.input(noise(5, 32))
    q, k, v = (model.Reshape(model.MatMul(x, noise(32, 16, seed=seed)), [5, 16]) for seed in range(3))
    q, k = (model.Mul(part, scale) if place == scaled else part for place, part in enumerate((q, k)))
    y = model.MatMul(model.Softmax(model.MatMul(q, model.Transpose(k))), v)
    schedule = draft(model.proto(y), fp16_enable=True).variants[0].schedule
    projection, _ = schedule.groups()
    assert [schedule.narrowed.get(tensor, tensor.dtype) for tensor in projection.written] == [stored]


@pytest.mark.parametrize(("casts", "is_fused"), [((11, 1), True), ((10, 1), False), ((16, 1), False)])
def test_a_cast_of_the_weights_is_dropped_only_if_it_is_exact(device, casts, is_fused):
    model = Builder()
    y = attention(model, *heads(model, 0.5), lambda weights: model.Cast(model.Cast(weights, to=casts[0]), to=casts[1]))
    assert (selected(model.proto(y)) == ["Attention"]) == is_fused
    model.check(device, y)


def test_a_half_model_with_a_float32_softmax_is_one_kernel_that_rounds_its_scores(device):
    """The scores are 2048 and a little, which float16 cannot tell apart."""
    model, values = Builder(), noise(5, 16, dtype=np.float16)
    q = model.input(np.ones((3, 2), np.float16))
    k = model.input(np.float16([[2048] * 5, [0, 0.2, 0.4, 0.6, 0.8]]))
    weights = model.Cast(model.Softmax(model.Cast(model.MatMul(q, k), to=1)), to=10)
    y = model.MatMul(weights, model.input(values))
    assert kernels(model, y) == ["Attention"]
    mean = np.tile(values.mean(0, np.float32), (3, 1)).astype(np.float16)
    model.check(device, y, reference=known(mean))
