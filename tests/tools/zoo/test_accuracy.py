import math

import numpy as np
import pytest

from rocm_ep._tools.zoo.accuracy import relative_error


@pytest.mark.parametrize(
    ("output", "reference", "error"),
    [
        (np.array([3.0, 5.0]), np.array([3.0, 4.0]), 0.2),
        (np.float16([60000, 45000]), np.float16([60000, 45000]), 0),
        (np.zeros(0), np.zeros(0), 0),
        (np.array([np.nan, -np.inf, 3.0]), np.array([np.nan, -np.inf, 2.0]), 0.5),
        (np.array([np.nan, 1.0]), np.array([1.0, 1.0]), math.inf),
        (np.array([1.0, 1.0]), np.array([np.nan, 1.0]), math.inf),
        (np.ones(2), np.zeros(2), math.inf),
        (np.ones((1, 2)), np.ones(2), math.inf),
        (np.ones(2, np.float16), np.ones(2, np.float32), math.inf),
        (np.array(["a"], object), np.array(["b"], object), math.inf),
        ([{"a": 3.0, "b": 5.0}], [{"b": 4.0, "a": 3.0}], 0.2),
    ],
)
def test_relative_error(output, reference, error):
    assert relative_error([np.ones(3), output], [np.ones(3), reference]) == pytest.approx(error)


def test_a_missing_output_is_an_error():
    assert relative_error([], [np.ones(1)]) == math.inf
