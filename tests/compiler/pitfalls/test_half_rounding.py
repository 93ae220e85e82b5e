"""Fusion leaves a half its float32 digits, except where it is stored or meets a cast or a step function.

ONNX's evaluator is the reference, since it rounds after every node. All the results here are exact.
"""

import ml_dtypes
import numpy as np
import pytest

from tests.support.operators import Builder, gpu_session, known, noise, onnx_reference
from tests.support.stages import draft

pytestmark = pytest.mark.host_code
HALVES = [np.float16, pytest.param(ml_dtypes.bfloat16, marks=pytest.mark.ci)]
TENTHS = [0.1, 0.2, 0.3, 0.6, 0.7, 0.9, -0.1, -0.7]  # ten times each is whole only once it is rounded


def check_exactly(model, device, *outputs):
    session = model.check(device, *outputs, reference=onnx_reference)
    expected = onnx_reference(model.proto(*outputs))(model.feeds)
    for name, actual, wanted in zip(outputs, session.run(None, model.feeds), expected, strict=True):
        np.testing.assert_array_equal(actual.astype(np.float64), wanted.astype(np.float64), err_msg=name)


@pytest.mark.parametrize("dtype", HALVES)
def test_casts_and_step_functions(device, dtype):
    model, wholes = Builder(22), np.round(np.multiply(TENTHS, 10)).astype(dtype)

    def y(share=1):
        """A new one for each reader, so that none is stored."""
        return model.Mul(model.input(np.array(TENTHS, dtype) * dtype(share)), dtype(10))

    outputs = [
        *(model.Cast(y(), to=to) for to in (1, 7, 11)),
        model.Cast(model.CastLike(y(), 1.0), to=6),
        *(model.node(op_type, y()) for op_type in ("Floor", "Ceil")),
        model.Round(y(0.5)),
        *(model.node(op_type, y(), wholes) for op_type in ("Equal", "Less", "LessOrEqual")),
        model.Mod(y(), dtype(1), fmod=1),
        model.ThresholdedRelu(y(), alpha=7.0),
        model.Pow(dtype(-1), y()),
        *([model.Shrink(y(), lambd=7.0)] if dtype is np.float16 else []),
    ]
    check_exactly(model, device, *outputs)


def test_quantizing_by_a_wider_scale(device):
    model, tenths = Builder(23), (np.arange(250) / 10).astype(np.float16)
    ties = model.Mul(model.input(tenths), np.float16(10))
    codes = model.QuantizeLinear(ties, np.float32(2), np.int8(0))
    (actual,) = gpu_session(model.proto(codes), device).run(None, model.feeds)
    np.testing.assert_array_equal(actual, np.rint(tenths * np.float16(10) / 2))


def test_overflow_and_underflow_are_seen(device):
    model = Builder()
    inputs = (model.input(np.float16([300, -300, 1e-4, -1e-4, 2])) for _ in range(3))
    a, b, c = (model.Mul(x, model.Abs(x)) for x in inputs)
    with np.errstate(all="ignore"):
        check_exactly(model, device, model.IsInf(a), model.Sign(b), model.Cast(c, to=9))


@pytest.mark.parametrize("dtype", HALVES)
def test_the_results_of_reductions_and_products(device, dtype):
    model = Builder()
    x = model.input(np.array([[2048, 1, 0], [0.5, 2048, 0.25]], dtype))
    sums = [model.ReduceSum(x, [1], keepdims=0), model.MatMul(x, np.ones(3, dtype))]
    outputs = [model.Cast(y, to=to) for y in sums for to in (1, 7)] + [model.Equal(y, dtype(2048)) for y in sums]
    model.check(device, *outputs, reference=known(*[np.float32([2048] * 2), [2048] * 2] * 2, *[[True] * 2] * 2))


def test_work_that_a_reduction_absorbs(device):
    model = Builder()
    ties = [model.Add(model.input(np.float16([0.25, 0.5, 0])), np.float16(2048)) for _ in range(3)]
    outputs = model.ArgMax(ties[0]), model.Hardmax(ties[1]), model.ReduceSum(model.Cast(ties[2], to=1))
    check_exactly(model, device, *outputs)


def test_readers_agree_with_what_is_stored(device):
    model = Builder()
    x = model.input(np.float16([0.25, 0.5, 1.5]))
    output, reduced = (model.Add(x, np.float16(offset)) for offset in (2048, 1024))
    outputs = output, model.Sub(output, np.float16(2048)), model.Sub(reduced, np.float16(1024))
    check_exactly(model, device, *outputs, model.ReduceMax(reduced))


def test_values_that_come_from_sizes_and_constants(device):
    model = Builder()
    size = model.Cast(model.Shape(model.input(noise(10), free=True)), to=10)
    folded = model.Mul(np.float16(TENTHS * 5), np.float16(10))
    outputs = [model.Cast(y, to=to) for y in (model.Mul(size, np.float16(0.1)), folded) for to in (1, 7)]
    check_exactly(model, device, *outputs)


def test_arithmetic_keeps_the_range_that_the_cpu_provider_has(device):
    model = Builder()
    x = model.input(np.float16([300, -400, 2]))
    y = model.Sqrt(model.LeakyRelu(model.Mul(x, x)))
    model.check(device, y, reference=known(np.float16([300, 400, 2])))


def test_a_widening_cast_takes_no_memory():
    model = Builder()
    wide = model.Cast(model.Exp(model.input(noise(8, 8, dtype=np.float16))), to=1)
    first, _ = draft(model.proto(model.MatMul(wide, wide))).variants[0].schedule.groups()
    assert [tensor.dtype for tensor in first.written] == [np.float16]
