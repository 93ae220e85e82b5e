"""One operator or more of each kernel family, in the types that ONNX's own cases hardly use."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.operators import Builder, in_float32, known, noise

pytestmark = pytest.mark.full


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.uint32, np.int64, np.uint64])
@pytest.mark.host_code
def test_integers_of_every_size_are_exact_and_wrap_round(device, dtype):
    model, limits = Builder(), np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (3, 70), dtype, endpoint=True)
    y, three = np.roll(x, 1), np.array(3, dtype)
    a, b = model.input(x), model.input(y)
    elementwise = {
        model.Mul(model.Sub(a, b), model.Add(a, three)): (x - y) * (x + three),
        model.Mod(a, three): x % three,
        model.Abs(a): abs(x),
        model.Sign(a): np.sign(x),
        model.Where(model.Less(a, b), a, model.Max(a, b)): np.where(x < y, x, np.maximum(x, y)),
        model.BitwiseXor(a, model.BitwiseNot(b)): x ^ ~y,
    }
    cases = {
        model.Concat(*elementwise, axis=0): np.concatenate([*elementwise.values()]),
        model.ArgMin(a, axis=1, keepdims=0): x.argmin(1),
    }
    if limits.bits >= 32:
        cases |= {
            model.ReduceSum(a, [1], keepdims=0): x.sum(1, dtype),
            model.ReduceProd(a, [0], keepdims=0): x.prod(0, dtype),
            model.ReduceMin(a, [1], keepdims=0): x.min(1),
            model.CumSum(a, 1): x.cumsum(1, dtype),
            model.MatMul(a, model.Transpose(b)): x @ y.T,
        }
    model.check(device, *cases, reference=known(*cases.values()))


def test_float64_is_never_narrowed(device):
    model, x = Builder(), noise(2, 3, 70, dtype=np.float64)
    a, weights = model.input(x), noise(3, 3, 1, dtype=np.float64)
    cases = {
        model.MatMul(a, model.Transpose(a, perm=[0, 2, 1])): x @ x.transpose(0, 2, 1),
        model.Conv(a, weights): weights[..., 0] @ x,
        model.Softmax(a): np.exp(x) / np.exp(x).sum(-1, keepdims=True),
        model.ReduceLogSumExp(a, [2], keepdims=0): np.logaddexp.reduce(x, 2),
        model.AveragePool(a, kernel_shape=[7], strides=[7]): x.reshape(2, 3, 10, 7).mean(-1),
        model.Pow(model.Sqrt(model.Cosh(a)), model.Atan(a)): np.sqrt(np.cosh(x)) ** np.arctan(x),
        model.Resize(a, None, None, [2, 3, 35], mode="linear"): x.reshape(2, 3, 35, 2).mean(-1),
    }
    model.check(device, *cases, reference=known(*cases.values()))


@pytest.mark.host_code
def test_bfloat16_is_moved_and_compared_as_it_is(device):
    model = Builder(22)
    x = model.input(noise(2, 4, 6, 6).astype(ml_dtypes.bfloat16))
    outputs = [
        *model.MaxPool(x, kernel_shape=[2, 2], outputs=2),
        model.Trilu(model.Pad(model.DepthToSpace(x, blocksize=2), [0, 0, 1, 2] * 2, mode="reflect")),
        model.ConvTranspose(x, noise(4, 2, 3, 3).astype(ml_dtypes.bfloat16), strides=[2, 2]),
        model.CumSum(x, 2),
        model.NonZero(model.Floor(x)),
    ]
    model.check(device, *outputs, reference=in_float32)


def test_booleans_reduce(device):
    model, x = Builder(), np.arange(3 * 300).reshape(3, 300) >= 599
    a = model.input(x)
    cases = {model.ReduceMax(a, [1], keepdims=0): x.any(1), model.ReduceMin(a, [1], keepdims=0): x.all(1)}
    model.check(device, *cases, reference=known(*cases.values()))
