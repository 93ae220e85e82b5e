import ml_dtypes
import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, gpu_session, noise, onnx_reference
from tests.support.quantized import codes, scales


@pytest.mark.full
def test_granularities_with_free_sizes(device):
    model = Builder()
    x = model.input(noise(3, 10, 4), free=[0, 2])
    fixed = model.input(noise(3, 10))
    outputs = []
    for source, shape, dtype, attributes in (
        (x, (), np.int8, {}),
        (x, (10,), np.uint16, {"axis": -2}),
        (fixed, (3, 3), ml_dtypes.int4, {"block_size": 4}),
    ):
        parameters = scales(*shape, around=0.1), codes(*shape, dtype=dtype)
        y = model.QuantizeLinear(source, *parameters, **attributes)
        outputs.append(model.DequantizeLinear(y, *parameters, **attributes))
    model.check(device, *outputs, also=[[noise(*shape), noise(3, 10)] for shape in ((0, 10, 2), (1, 10, 1))])


def test_ties_and_extremes(device):
    model = Builder()
    x = model.input(np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e20, -1e20, np.inf, -np.inf]))
    y = model.QuantizeLinear(x, 1.0, np.int8(1))
    (actual,) = gpu_session(model.proto(y), device).run(None, model.feeds)
    assert actual.tolist() == [1, 3, 3, 1, -1, 127, -128, 127, -128]


def test_the_scale_sets_the_precision_of_the_division(device):
    model = Builder(25)
    x, scale = model.input(noise(500, dtype=np.float16)), np.float16(0.001)
    outputs = [model.QuantizeLinear(x, scale, np.int16(3), **options) for options in ({}, {"precision": 1})]
    model.check(device, *outputs, reference=onnx_reference)


def test_dynamic_quantization(device):
    model = Builder()
    outputs = model.DynamicQuantizeLinear(model.input(noise(3, 1000), free=True), outputs=3)
    others = [abs(noise(2, 5)), -abs(noise(1, 1)), np.zeros((2, 2), np.float32), noise(0, 3)]
    model.check(device, *outputs, also=[[x] for x in others])


def test_qdq_convolution_folds_its_weights(device):
    model = Builder()
    step = np.float32(1 / 32), np.uint8(120)
    x = model.DequantizeLinear(model.input(codes(1, 8, 6, 6), free=[0]), *step)
    # Powers of two make every sum exact, so no value lies on either side of a tie.
    w = model.DequantizeLinear(codes(4, 8, 3, 3, dtype=np.int8), np.float32([1, 2, 4, 1]) / 1024, axis=0)
    bias = model.DequantizeLinear(np.int32([100, -2000, 3, 40000]), np.float32(2**-15))
    session = model.check(device, model.QuantizeLinear(model.Conv(x, w, bias, pads=[1] * 4), *step))
    assert session.get_stats()["launches"] == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.full
def test_blocked_weights_are_decoded_inside_the_product(device, dtype):
    model = Builder()
    int4 = ml_dtypes.int4
    w = model.DequantizeLinear(
        codes(40, 24, dtype=int4), scales(3, 24, dtype=dtype), codes(3, 24, dtype=int4), axis=0, block_size=16
    )
    y = model.MatMul(model.input(noise(3, 40, dtype=dtype), free=[0]), w)
    assert model.check(device, y, reference=onnx_reference).get_stats()["launches"] == 1


def test_a_scale_of_the_wrong_length_is_named(device):
    model = Builder()
    y = model.QuantizeLinear(model.input(noise(2, 4), free=True), scales(3))
    with pytest.raises(rocm_ep.Error, match="the scale has 3 elements, for an axis of 4"):
        gpu_session(model.proto(y), device).run(None, model.feeds)


def test_halves_are_divided_as_float32_before_opset_23(device):
    model = Builder(21)
    x = model.input(noise(30, 32, dtype=np.float16) * 3)
    model.check(
        device,
        model.QuantizeLinear(x, np.float16(0.0513), np.int8(3)),
        model.QuantizeLinear(x, scales(32, dtype=np.float16, around=0.05), np.zeros(32, np.int8)),
    )
