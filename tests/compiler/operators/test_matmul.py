import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, gpu_session, in_float32, noise, onnx_reference
from tests.support.stages import selected


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_every_tiling_with_ragged_edges(every_device, dtype):
    model = Builder()
    x = model.input(noise(5, 72, dtype=dtype), free=[0])
    y = model.Add(model.MatMul(x, noise(72, 100, dtype=dtype)), noise(100, dtype=dtype))
    model.check(
        every_device,
        y,
        also=[
            [noise(rows, 72, dtype=dtype)] for rows in (0, 1, 70, 1100, 5000, 17000)[: 4 if every_device.emulate else 6]
        ],
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_operands_that_are_both_inputs(every_device, dtype):
    model = Builder()
    a, b = model.input(noise(2, 37, 40, dtype=dtype)), model.input(noise(2, 40, 24, dtype=dtype))
    ragged = model.MatMul(model.input(noise(3, 1, 7, 13, dtype=dtype)), model.input(noise(2, 13, 5, dtype=dtype)))
    model.check(every_device, model.MatMul(a, b), model.MatMul(a, model.Transpose(a, perm=[0, 2, 1])), ragged)


def test_free_sizes_may_be_empty_or_broadcast(device):
    model = Builder()
    y = model.MatMul(model.input(noise(2, 3, 4), free=True), model.input(noise(2, 4, 5), free=True))
    shapes = [((1, 3, 9), (4, 9, 2)), ((2, 3, 0), (2, 0, 5)), ((0, 3, 4), (1, 4, 5))]
    model.check(device, y, also=[[noise(*a), noise(*b)] for a, b in shapes], reference=onnx_reference)


def test_vectors_and_constant_left_operands(device):
    model = Builder()
    vector, matrix = model.input(noise(12)), model.input(noise(12, 12))
    pairs = [(vector, matrix), (matrix, vector), (vector, vector), (noise(5, 12), matrix)]
    model.check(device, *(model.MatMul(a, b) for a, b in pairs))


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_types_with_no_matrix_unit(device, dtype):
    model = Builder()
    model.check(device, model.MatMul(model.input(noise(3, 20, dtype=dtype)), noise(20, 6, dtype=dtype)))


def test_gemm_attributes(device):
    model = Builder()
    a, b = model.input(noise(9, 9)), model.input(noise(9, 9, seed=1))
    model.check(
        device,
        model.Gemm(a, b, noise(9), transA=1, alpha=0.25, beta=-3.0),
        model.Gemm(a, noise(4, 9), noise(9, 1), transB=1),
        model.Gemm(a, b, alpha=2.5),
    )


def test_nan_survives_a_fused_relu(device):
    x = noise(2, 8)
    x[0, 0] = np.nan
    model = Builder()
    model.check(device, model.Relu(model.Gemm(model.input(x), noise(8, 4))), reference=onnx_reference)


def test_mismatched_inner_sizes_are_named(device):
    model = Builder()
    y = model.MatMul(model.input(noise(2, 4), free=True), noise(4, 3))
    with pytest.raises(rocm_ep.Error, match="inner sizes 5 and 4 differ"):
        gpu_session(model.proto(y), device).run(None, {"x0": noise(2, 5)})


@pytest.mark.parametrize("dtype", [np.float16, pytest.param(np.float32, marks=pytest.mark.full)])
def test_many_tiny_products_and_a_long_one_are_reductions(device, dtype):
    model = Builder()
    a, b = (model.input(noise(5, 3, 3, dtype=dtype, seed=seed), free=[0]) for seed in range(2))
    halves = np.repeat(dtype([[200, -200]]), 20000, 1)  # any part's sum is beyond float16
    long = model.MatMul(model.input(halves), model.input(np.full((40000, 1), 2, dtype)))
    outputs = model.MatMul(a, b), long
    assert set(selected(model.proto(*outputs))) == {"Reduction"}
    model.check(device, *outputs, reference=in_float32)


@pytest.mark.full
def test_a_very_deep_product_is_split_many_ways(device):
    model = Builder()
    left, right = (noise(*shape, dtype=np.int8).astype(np.float32) for shape in ((9, 100001), (100001, 7)))
    model.check(device, model.MatMul(model.input(left), right), use_tf32=0)
