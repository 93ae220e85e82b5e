"""Operators that converters write, or once wrote, where ONNX has none."""

import numpy as np
import pytest

import rocm_ep
from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import noise

pytestmark = pytest.mark.host_code


def test_distances_windows_and_early_forms_of_standard_operators(device):
    model = MicrosoftBuilder()
    x, end = model.random(5, 12, free=[0]), model.input(np.int32(4))
    model.check(
        device,
        model.contrib("CDist", x, noise(3, 12), metric="sqeuclidean"),
        model.contrib("CDist", x, noise(3, 12), metric="euclidean"),
        model.contrib("UnfoldTensor", x, size=4, step=3),
        model.contrib("UnfoldTensor", x, size=2, dim=0),
        model.contrib("GatherND", x, np.int32([[1, 3], [0, 11]])),
        model.contrib("ExpandDims", x, np.int32(-2)),
        model.contrib("Range", np.int32(1), end),
        model.contrib("Range", np.int32(9), end, np.int32(-2)),
        also=[[noise(2, 12), np.array(7, np.int32)]],
    )


def test_inverses_that_need_pivots(device):
    model = MicrosoftBuilder()
    permutations = np.float32([np.eye(3)[::-1], 2 * np.eye(3)[[1, 2, 0]]])
    model.check(
        device,
        model.contrib("Inverse", model.random(2, 9, 9, free=True)),
        also=[[permutations], [noise(3, 1, 1)], [noise(0, 2, 2)]],
        reference=lambda proto: lambda feeds: [np.linalg.inv(feeds["x0"].astype(np.float64)).astype(np.float32)],
    )


def test_a_transposed_convolution_takes_its_pads_from_data(device):
    model = MicrosoftBuilder()
    x, pads = model.random(1, 4, 3, 5, free=[2]), model.input(np.int64([1, 0, 2, 1]))
    weights, options = noise(4, 2, 3, 3), {"strides": [2, 1], "group": 2, "output_padding": [1, 0]}
    session = model.check(
        device,
        model.contrib("ConvTransposeWithDynamicPads", x, weights, pads, noise(4), **options),
        model.contrib("ConvTransposeWithDynamicPads", x, weights, [0, 1, 0, 1], kernel_shape=[3, 3]),
        also=[[noise(1, 4, 2, 5), np.int64([0, 3, 0, 0])]],
    )
    for bad, problem in (([-1, 0, 0, 0], "below 0"), ([2**62, 0, 2**62, 0], "would have size")):
        with pytest.raises(rocm_ep.Error, match=problem):
            session.run(None, model.feeds | {pads: np.int64(bad)})
