"""Operators that make a tensor from a shape."""

import numpy as np
import pytest

from tests.support.operators import Builder

pytestmark = pytest.mark.host_code


def test_the_length_of_a_range_of_floats_is_found_in_float64(device):
    model = Builder()
    ranges = [(0.1, 1.1, 0.1), (-1, 1e-9, 0.5), (0, 0.3, 0.1), (1.1, 0.1, -0.1), (2, 1, 0.5)]
    first, *others = ([np.array(value, np.float32) for value in values] for values in ranges)
    model.check(device, model.Range(*map(model.input, first)), model.Range(*first), also=others)
