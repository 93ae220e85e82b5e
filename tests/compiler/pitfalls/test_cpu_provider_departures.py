"""Where the CPU provider departs from the specification, we follow the specification. docs/operators.md lists these."""

import numpy as np
import pytest

from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import Builder, known, noise, onnx_reference
from tests.support.quantized import codes, scales

pytestmark = pytest.mark.host_code


def test_pooling_windows(device):
    model = Builder()
    x = model.input(np.float32([[[1, 5, 2, 4, 3]]]), free=[2])
    padded = model.MaxPool(x, kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER")
    too_long = model.MaxPool(x, kernel_shape=[6], strides=[3])
    expected = known(np.float32([[[2, 5, 3, 5, 3]]]), np.zeros((1, 1, 0), np.float32))
    model.check(device, padded, too_long, reference=expected)


def test_same_padding_multiplies_a_transposed_convolution_by_its_stride(device):
    model = Builder()
    y = model.ConvTranspose(model.input(noise(1, 2, 3), free=[2]), noise(2, 2, 1), strides=[2], auto_pad="SAME_LOWER")
    model.check(device, y, reference=onnx_reference)


def test_cropping_applies_at_a_scale_of_one(device):
    model = Builder()
    x, region, scales = model.input(noise(4, 5)), np.float32([0.13, 0, 0.83, 1]), np.float32([1, 1])
    y = model.Resize(x, region, scales, mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    model.check(device, y, reference=onnx_reference)


def test_a_lone_causal_query_sees_one_new_key(device):
    model = Builder(23)
    given = [model.input(noise(1, 2, rows, 4, seed=seed)) for seed, rows in enumerate((1, 4, 4, 2, 2))]
    outputs = model.Attention(*given[:3], None, *given[3:], is_causal=1, outputs=3)
    model.check(device, *outputs, reference=onnx_reference)


def test_a_scale_applies_though_the_size_stays(device):
    model = Builder()
    y = model.Resize(model.input(noise(3, 3)), None, np.float32([1.25, 1.25]), mode="linear")
    model.check(device, y, reference=onnx_reference)


def test_products_of_its_own_domain(device):
    model, (matrix, vector) = MicrosoftBuilder(), (noise(3, 2), noise(3))
    a, b, rows, columns, bias = codes(3, 5), codes(5, 4), scales(3, 1), scales(4), noise(4)
    model.check(
        device,
        model.contrib("FusedMatMul", model.input(matrix), vector, transA=1),
        model.contrib("MatMulIntegerToFloat", model.input(a), b, rows, columns, None, None, bias),
        reference=known(matrix.T @ vector, a.astype(np.float32) @ b * rows * columns + bias),
    )


def test_what_has_no_spread(device):
    model = Builder()
    flat, theta = model.input(np.ones((2, 1, 2, 2), np.float32)), noise(1, 2, 3)
    outputs = model.MeanVarianceNormalization(flat), model.AffineGrid(model.input(theta), [1, 1, 1, 1], align_corners=1)
    corner = (theta @ np.float32([-1, -1, 1])).reshape(1, 1, 1, 2)
    model.check(device, *outputs, reference=known(np.zeros((2, 1, 2, 2), np.float32), corner))
