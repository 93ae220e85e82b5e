"""A GEMM with a row for each image gets large tiles only where it is a real share of the work."""

import pytest

from tests.support.operators import Builder, noise
from tests.support.stages import texts


@pytest.mark.parametrize(("side", "has_large_tiles"), [(56, False), (2, True)])
def test_a_classifier_after_convolutions(side, has_large_tiles):
    model = Builder()
    features = model.Conv(model.input(noise(1, 64, side, side), free=[0]), noise(64, 64, 3, 3), pads=[1] * 4)
    y = model.MatMul(model.ReduceMean(features, [2, 3], keepdims=0), noise(64, 1000))
    classifier = texts(model.proto(y))["3-selection.txt"].rpartition("tuning key")[2]
    assert "gemv" in classifier
    assert "tile-32x32" in classifier
    assert ("tile-128x" in classifier) == has_large_tiles
