import re

import numpy as np
import pytest

from tests.support.operators import Builder, noise
from tests.support.stages import draft


@pytest.mark.parametrize(("dtype", "vectors"), [(np.float32, 4), (np.float16, 8), (np.int64, 2)])
def test_both_sides_of_a_transpose_are_vectors(dtype, vectors):
    model = Builder()
    (source,) = draft(model.proto(model.Transpose(model.input(noise(256, 512, dtype=dtype))))).sources
    widths = re.findall(r"start_load<(\d+)>|rocm_ep::store\(.*Vec<\w+, (\d+)>", source.body)
    assert {int(load or store) for load, store in widths} == {vectors, min(vectors, 4)}


def test_patches_cover_every_element_at_any_size(device):
    model = Builder()
    images = model.input(noise(2, 24, 5, 7), free=[0, 2, 3])
    square, odd = model.input(noise(260, 260, dtype=np.float16)), model.input(noise(3, 151, 173, dtype=np.uint8))
    outputs = (
        model.Relu(model.Transpose(images, perm=[0, 2, 3, 1])),
        model.Add(square, model.Transpose(square)),
        model.Transpose(odd, perm=[0, 2, 1]),
    )
    others = list(model.feeds.values())[1:]
    model.check(device, *outputs, also=[[noise(*size), *others] for size in ((1, 24, 61, 53), (1, 24, 1, 1))])


@pytest.mark.host_code
def test_patches_overhang_two_free_sizes(device):
    model = Builder()
    y = model.Transpose(model.input(noise(37, 70), free=True))
    model.check(device, y, also=[[noise(*size)] for size in ((1, 9), (9, 1), (0, 3), (64, 8))])
