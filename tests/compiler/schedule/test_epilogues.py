"""Maps that join their producer, though they reorder or crop it, or need a later result."""

import pytest

from tests.support.operators import Builder, noise
from tests.support.stages import draft

END = 2**63 - 1


def kernels(model, *outputs):
    return [type(group.primitive).__name__ for group in draft(model.proto(*outputs)).variants[0].schedule.groups()]


def image(model):
    return model.Transpose(model.input(noise(2, 6, 7, 8), free=[0, 1, 2]), perm=[0, 3, 1, 2])


def rolled(model, x, start, axis):
    return model.Concat(model.Slice(x, [start], [END], [axis]), model.Slice(x, [0], [start], [axis]), axis=axis)


@pytest.mark.host_code
@pytest.mark.parametrize(
    ("filters", "attributes"),
    [
        (8, {"strides": [2, 2], "pads": [1] * 4}),
        pytest.param(3, {"strides": [3, 2], "pads": [2, 0, 1, 3], "output_padding": [2, 1]}, marks=pytest.mark.full),
        pytest.param(4, {"strides": [2, 1], "dilations": [1, 2], "group": 2}, marks=pytest.mark.full),
    ],
)
def test_a_transposed_convolution_crops_as_it_stores(device, filters, attributes):
    model = Builder()
    bias = noise(filters * attributes.get("group", 1))
    y = model.ConvTranspose(image(model), noise(8, filters, 4, 4), bias, **attributes)
    outputs = y, model.LeakyRelu(y)
    assert kernels(model, *outputs) == ["Gemm"]
    model.check(device, *outputs, also=[[noise(1, 1, 1, 8)], [noise(1, 19, 2, 8)]], use_tf32=0)


@pytest.mark.host_code
@pytest.mark.parametrize("kept", [6, pytest.param(5, marks=pytest.mark.full)])
def test_shifted_windows_are_put_back_by_their_producer(device, kept):
    model = Builder()
    windows = model.Reshape(model.MatMul(model.input(noise(4, 9, 8)), noise(8, 8)), [2, 2, 3, 3, 8])
    whole = model.Reshape(model.Transpose(windows, perm=[0, 2, 1, 3, 4]), [6, 6, 8])
    back = model.Slice(rolled(model, rolled(model, whole, -1, 0), 2, 1), [0, 0], [kept, kept])
    y = model.Add(back, model.input(noise(kept, kept, 8)))
    assert kernels(model, y) == ["Gemm"]
    model.check(device, y, use_tf32=0)


@pytest.mark.full
def test_a_roll_may_start_anywhere(device):
    model = Builder()
    x = model.input(noise(5, 4), free=[0])
    outputs = [model.Neg(rolled(model, model.Softmax(x), start, 0)) for start in (0, 2, -1, -3, 9, -9, END)]
    model.check(device, *outputs, also=[[noise(rows, 4)] for rows in (0, 1, 2, 3, 12)])


@pytest.mark.host_code
def test_a_producer_waits_for_a_bias_that_is_computed_after_it(device):
    model = Builder()
    x = image(model)
    convolved = model.Conv(x, noise(8, 8, 1, 1))
    y = model.Add(convolved, model.Softmax(model.input(noise(1, 8, 1, 1)), axis=1))
    assert kernels(model, y) == ["Normalization", "Gemm"]
    model.check(device, y, use_tf32=0)
    assert kernels(model, model.Mul(convolved, model.ReduceMax(convolved, [1]))) == ["Gemm", "Reduction", "Map"]
