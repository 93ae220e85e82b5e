import numpy as np
import pytest

from tests.support.operators import Builder, noise, onnx_reference
from tests.support.stages import selected


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_image_sizes_share_their_kernels(every_device, dtype):
    model = Builder()
    x = model.input(noise(1, 3, 9, 11, dtype=dtype), free=[0, 2, 3])
    stem = model.Relu(
        model.Conv(x, noise(16, 3, 3, 3, dtype=dtype), noise(16, dtype=dtype), pads=[1] * 4, strides=[2, 2])
    )
    y = model.Conv(stem, noise(24, 16, 3, 3, dtype=dtype), pads=[1] * 4)
    model.check(every_device, y, also=[[noise(*shape, dtype=dtype)] for shape in ((2, 3, 70, 61), (1, 3, 1, 1))])


def test_attributes(device):
    model = Builder()
    x = model.input(noise(2, 8, 10, 9))
    model.check(
        device,
        model.Conv(x, noise(18, 4, 3, 2), group=2, pads=[2, 0, 1, 3], strides=[1, 2]),
        model.Conv(x, noise(5, 8, 2, 3), dilations=[3, 2]),
        model.Conv(x, noise(4, 8, 2, 4), auto_pad="SAME_UPPER", strides=[3, 2]),
        model.Conv(x, noise(4, 8, 2, 4), auto_pad="SAME_LOWER", strides=[3, 2]),
        model.Conv(x, model.input(noise(4, 8, 3, 3)), auto_pad="VALID"),
    )


def test_one_and_three_spatial_axes(device):
    model = Builder()
    line, volume = model.input(noise(2, 8, 21), free=[2]), model.input(noise(1, 2, 5, 6, 7))
    model.check(
        device,
        model.Conv(line, noise(3, 8, 5), pads=[2, 1]),
        model.Conv(line, noise(8, 1, 5), group=8, strides=[2]),
        model.Conv(volume, noise(3, 2, 2, 3, 2), pads=[1, 0, 1, 0, 1, 1]),
        model.Conv(volume, noise(2, 1, 3, 3, 3), group=2, pads=[1] * 6),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_depthwise(device, dtype):
    model = Builder()
    x = model.input(noise(1, 16, 7, 9, dtype=dtype), free=[0, 2, 3])
    model.check(
        device,
        model.Conv(x, noise(16, 1, 3, 3, dtype=dtype), noise(16, dtype=dtype), group=16),
        model.Conv(x, noise(32, 1, 5, 5, dtype=dtype), group=16, pads=[2] * 4, strides=[2, 2]),
        also=[[noise(2, 16, 67 if device.emulate else 271, 75 if device.emulate else 203, dtype=dtype)]],
    )


@pytest.mark.parametrize("wide", [9, pytest.param(700, marks=pytest.mark.full)])
def test_wide_and_dilated_depthwise_and_small_groups(device, wide):
    model = Builder()
    x = model.input(noise(1, 16, 40, wide), free=[0] * (wide > 9))
    outputs = (
        model.Conv(x, noise(16, 1, 2, 23), group=16, pads=[0, 11, 1, 11]),
        model.Conv(x, noise(16, 1, 3, 3), group=16, dilations=[2, 3], strides=[1, 2], pads=[3] * 4),
        model.Conv(x, noise(16, 1, 1, 2), group=16, strides=[1, 20]),
        model.Conv(x, noise(24, 4, 3, 3), group=4, dilations=[1, 2], pads=[1] * 4),
    )
    outputs += (model.Conv(model.ReduceMax(x, [1]), noise(12, 1, 5, 5), pads=[2] * 4),)
    assert selected(model.proto(*outputs)).count("DepthwiseConvolution") == 5
    model.check(device, *outputs, also=[[noise(5, 16, 40, wide)]] * (wide > 9))


@pytest.mark.full
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_channels_that_fill_no_whole_vectors(device, dtype):
    model = Builder()
    x = model.Relu(model.input(noise(1, 19, 6, 7, dtype=dtype), free=[2, 3]))
    model.check(device, model.Conv(x, noise(21, 19, 3, 3, dtype=dtype), pads=[1] * 4))


def test_layers_of_one_shape_keep_their_own_weights(device):
    model = Builder()
    first = model.Conv(model.input(noise(1, 8, 4, 4)), noise(8, 8, 1, 1, seed=1))
    model.check(device, model.Conv(first, noise(8, 8, 1, 1, seed=2)))


def test_transposed(device):
    model = Builder()
    x = model.input(noise(2, 8, 4, 5), free=[2, 3])
    model.check(
        device,
        model.ConvTranspose(x, noise(8, 4, 2, 2), noise(4), strides=[2, 2]),
        model.ConvTranspose(x, noise(8, 3, 4, 3), strides=[2, 3], pads=[1, 0, 1, 2], output_padding=[1, 2]),
        model.ConvTranspose(x, noise(8, 3, 2, 3), group=2, dilations=[3, 2], strides=[2, 2]),
        model.ConvTranspose(x, noise(8, 2, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
        also=[[noise(2, 8, 1, 7)]],
    )


def test_float64(device):
    model = Builder()
    y = model.Conv(model.input(noise(1, 2, 5, 5, dtype=np.float64)), noise(3, 2, 3, 3, dtype=np.float64), pads=[1] * 4)
    model.check(device, y, reference=onnx_reference)
