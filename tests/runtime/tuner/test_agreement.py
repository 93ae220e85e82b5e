"""The comparison that the device makes between a candidate's values and the default's."""

import ml_dtypes
import numpy as np
import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.tuner.agreement import Answers, Judge
from tests.support.operators import noise

pytestmark = pytest.mark.host_code


@pytest.fixture
def agrees(device):
    provider = open_provider(device.provider, device.options)
    judge = Judge(provider, find_target(provider.target))

    def compare(actual, expected):
        """An `actual` of None is never written."""
        answers = Answers(judge, {1: expected})
        outputs = answers.blank_outputs(2)
        if actual is not None:
            outputs[1].copy_from(actual)
        return answers.match(outputs)

    return compare


def changed(array, value):
    copy = array.copy()
    copy.flat[-7] = value
    return copy


@pytest.mark.parametrize("dtype", [np.float32, np.float16, pytest.param(ml_dtypes.bfloat16, marks=pytest.mark.ci)])
def test_rounding_agrees_and_one_wrong_element_does_not(agrees, dtype):
    expected = noise(301, 303).astype(dtype)
    assert agrees((expected * 1.01).astype(dtype), expected)
    for wrong in (expected.flat[-7] + 0.5, np.nan, np.inf):
        assert not agrees(changed(expected, wrong), expected)
    assert not agrees(None, expected)


def test_a_value_that_is_not_finite_agrees_only_with_itself(agrees):
    values, finite = (np.inf, -np.inf, np.nan, 1), noise(50)
    for wanted in values:
        for found in values:
            assert agrees(changed(finite, found), changed(finite, wanted)) == (found is wanted)


@pytest.mark.ci
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, ml_dtypes.int4])
def test_a_quantised_value_may_round_the_other_way(agrees, dtype):
    expected = (np.arange(50) % 3).astype(dtype)
    assert agrees(changed(expected, 2), expected)
    assert not agrees(changed(expected, 5), expected)


def test_nothing_agrees_with_nothing(agrees):
    assert agrees(None, np.zeros((0, 4), np.float32))
