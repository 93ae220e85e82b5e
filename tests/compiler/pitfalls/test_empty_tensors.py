"""Tensors with no elements, whether the model says so or a free size turns out to be 0, and tensors with no axes."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise

either_way = pytest.mark.parametrize("free", [(), True], ids=["fixed", "free"])


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


@either_way
@pytest.mark.host_code
def test_the_shape_of_an_empty_result(device, free):
    model, empty = Builder(), zeros(1, 8400, 0)
    x = model.input(empty, free)
    cases = {
        model.Gather(x, 0): empty[0],
        model.Add(x, noise(3, 1, 1)): zeros(3, 8400, 0),
        model.Transpose(x): empty.T,
        model.Reshape(x, [0, 5], allowzero=1): zeros(0, 5),
        model.Flatten(x, axis=2): zeros(8400, 0),
        model.Slice(x, [-1], [-9], [2], [-1]): empty,
        model.Softmax(x): empty,
        model.CumSum(x, 1): empty,
        model.ArgMax(x, axis=1): zeros(1, 1, 0, dtype=np.int64),
        model.MatMul(noise(2, 8400), x): zeros(1, 2, 0),
        model.NonZero(x): zeros(3, 0, dtype=np.int64),
        model.Size(x): np.int64(0),
        model.Concat(x, noise(1, 8400, 1), x, axis=2): noise(1, 8400, 1),
    }
    model.check(device, *cases, reference=known(*cases.values()))


@either_way
@pytest.mark.parametrize(
    "dtype", [np.float32, *(pytest.param(t, marks=pytest.mark.full) for t in (np.float16, np.int32))]
)
def test_reducing_nothing_gives_the_identity(device, dtype, free):
    model, is_real = Builder(), np.dtype(dtype).kind == "f"
    x = model.input(zeros(1, 0, dtype=dtype), free)
    low, high = (-np.inf, np.inf) if is_real else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    identities = {"Sum": 0, "L2": 0, "Prod": 1, "Max": low, "Min": high} | ({"LogSumExp": low} if is_real else {})
    cases = {model.node(f"Reduce{name}", x, [1], keepdims=0): np.array([n], dtype) for name, n in identities.items()}
    cases[model.Gemm(x, zeros(0, 3, dtype=dtype), np.ones(3, dtype))] = np.ones((1, 3), dtype)
    model.check(device, *cases, reference=known(*cases.values()))


@either_way
@pytest.mark.host_code
def test_a_batch_of_no_images(device, free):
    model = Builder()
    x = model.Conv(model.input(zeros(0, 8, 6, 6), free and [0]), noise(8, 8, 3, 3))
    x = model.MaxPool(model.Conv(x, noise(8, 1, 1, 1), group=8), kernel_shape=[2, 2])
    x = model.Resize(model.InstanceNormalization(x, noise(8), noise(8)), None, np.float32([1, 1, 2, 2]))
    model.check(device, x, model.GlobalAveragePool(x), reference=known(zeros(0, 8, 6, 6), zeros(0, 8, 1, 1)))


@pytest.mark.host_code
def test_a_huge_axis_beside_an_empty_one(device):
    model = Builder()
    y = model.Relu(model.Expand(model.input(zeros(0, 1)), [1, 1 << 40]))
    model.check(device, model.Shape(y), reference=known(np.int64([0, 1 << 40])))


@pytest.mark.host_code
def test_scalars(device):
    model = Builder()
    x, nothing = model.input(np.float32(-2.5)), zeros(0, dtype=np.int64)
    outputs = [model.node(op_type, x) for op_type in ("Transpose", "ReduceSum", "ReduceL2", "Shape", "Size", "Squeeze")]
    outputs += [model.node(op_type, x, nothing) for op_type in ("Reshape", "Expand")]
    outputs += model.ConstantOfShape(model.Shape(x)), model.Where(model.input(True), x, 1.0), model.Flatten(x, axis=0)
    model.check(device, *outputs)
