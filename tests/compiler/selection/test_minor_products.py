"""A GEMM with a row for each image gets as many tilings as its share of the work deserves."""

import re

import pytest

from tests.support.operators import Builder, noise
from tests.support.stages import texts


def tilings_of_the_last_gemm(model, y):
    return set(re.findall(r"use (gemv|tile-\d+)", texts(model.proto(y))["3-selection.txt"].rpartition("tuning key")[2]))


def classified(model, image, channels, classes):
    features = model.Conv(model.input(image, free=[0]), noise(channels, image.shape[1], 3, 3), pads=[1] * 4)
    return model.MatMul(model.ReduceMean(features, [2, 3], keepdims=0), noise(channels, classes))


@pytest.mark.parametrize(
    ("side", "tilings"),
    [(2, {"gemv", "tile-32", "tile-64", "tile-128"}), (28, {"gemv", "tile-32"}), (112, {"gemv"})],
)
def test_a_classifier_after_convolutions(side, tilings):
    model = Builder()
    assert tilings_of_the_last_gemm(model, classified(model, noise(1, 64, side, side), 64, 1000)) == tilings


@pytest.mark.host_code
def test_a_gemv_serves_any_batch(device):
    model = Builder()
    y = classified(model, noise(19, 8, 8, 8), 8, 2)
    assert tilings_of_the_last_gemm(model, y) == {"gemv"}
    model.check(device, y)


def test_an_image_of_any_size_gets_no_gemv():
    model = Builder()
    y = model.Conv(model.input(noise(1, 8, 5, 5), free=[0, 2, 3]), noise(64, 8, 1, 1))
    assert "gemv" not in tilings_of_the_last_gemm(model, y)
