"""Pad and CenterCropPad."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, noise, onnx_reference

pytestmark = pytest.mark.host_code
MODES = ("constant", "edge", "reflect", "wrap")


def numpy_pads(proto):
    def expect(feeds):
        x, widths = feeds["x0"], feeds["x1"].reshape(2, -1).T
        return [np.pad(x, widths, constant_values=5.5), *(np.pad(x, widths, mode) for mode in MODES[1:])]

    return expect


def test_pads_longer_than_the_axis(device):
    model = Builder()
    x, pads = model.input(noise(3, 4), free=True), model.input([1, 2, 0, 3])
    also = [
        [noise(3, 2), np.array([7, 0, 9, 5])],
        [noise(1, 1), np.array([2, 1, 0, 3])],
        [noise(0, 2), np.array([0, 1, 0, 1])],
    ]
    session = model.check(device, *(model.Pad(x, pads, 5.5, mode=m) for m in MODES), also=also, reference=numpy_pads)
    with pytest.raises(rocm_ep.Error, match="no elements to pad with"):
        session.run(None, model.feeds | {x: noise(0, 4)})


def test_negative_pads_crop(device):
    model = Builder()
    x = model.input(noise(6, 7, dtype=np.int64) + (1 << 60))
    outputs = [model.Pad(x, [-2, 2, 1, -1], 2**62 + 1, [-1, 0], mode=mode) for mode in MODES[:3]]
    model.check(device, *outputs, model.Pad(x, [-6, 0, 0, 0]))


def test_pads_as_an_attribute(device):
    model = Builder(7)
    x = model.input(noise(2, 3), free=True)
    model.check(device, model.Pad(x, pads=[1, 0, 0, 2], value=-1.5), also=[[noise(0, 3)]])


def test_centre_cropping_and_padding_by_odd_amounts(device):
    model = Builder()
    y = model.CenterCropPad(model.input(noise(6, 2, 3), free=True), model.input([6, 3]), axes=[-1, 0])
    model.check(device, y, also=[[noise(1, 2, 8), np.array([1, 4])]], reference=onnx_reference)
