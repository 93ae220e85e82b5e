"""Tensors of more than 2^31 elements. They are made on the GPU, and only their ends and totals come back."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.support.operators import Builder, known, noise

pytestmark = pytest.mark.full
ROWS, COLUMNS = (1 << 21) + 3, 1 << 10
PICKED = np.array([0, 1 << 20, (1 << 21) - 1, 1 << 21, ROWS - 1])


@pytest.fixture
def gpu(device):
    if device.emulate:
        pytest.skip("it takes a real GPU")
    return device


def test_elementwise_work_reductions_and_products(gpu):
    model, weights = Builder(), noise(COLUMNS, 8, dtype=np.int8).astype(np.float16) / 8
    down, across = noise(ROWS, 1, dtype=np.int8).astype(np.float16), noise(COLUMNS, dtype=np.int8).astype(np.float16)
    down[-1], across[-1] = 20, 10
    x, picked = model.Add(model.input(down, free=[0]), model.input(across)), model.input(PICKED)
    rows, flat = np.float64(down[PICKED]) + across, model.Reshape(x, [-1])
    scores = model.Softmax(model.Mul(x, x))
    shifted = np.exp(rows**2 - (rows**2).max(1, keepdims=True))
    cases = {
        model.Gather(x, picked): np.float16(rows),
        model.Slice(flat, [-3], [1 << 40]): np.float16(rows[-1, -3:]),
        model.ArgMax(flat, keepdims=0): np.int64(ROWS * COLUMNS - 1),
        model.ReduceSum(model.Cast(x, to=TensorProto.INT64), [0], keepdims=0): (
            np.int64(down).sum() + ROWS * np.int64(across)
        ),
        model.Gather(model.MatMul(x, weights), picked): np.float16(rows @ weights),
        model.Gather(scores, picked): np.float16(shifted / shifted.sum(1, keepdims=True)),
    }
    model.check(gpu, *cases, reference=known(*cases.values()))
