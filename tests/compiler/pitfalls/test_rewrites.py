"""Other providers have merged two operators into one that means something else."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise


def test_padding_with_a_value_before_a_convolution(device):
    model = Builder()
    padded = model.Pad(model.input(np.float32([[[[0, 1], [2, 3]]]])), [0, 0, 1, 1] * 2, 5.5)
    y = model.Conv(padded, np.ones((1, 1, 3, 3), np.float32))
    model.check(device, y, reference=known(np.full((1, 1, 2, 2), 33.5, np.float32)))


@pytest.mark.parametrize(
    "mode", ["constant", *(pytest.param(name, marks=pytest.mark.full) for name in ("reflect", "edge"))]
)
def test_padding_is_not_the_windows_own(device, mode):
    """The values are negative, so a zero that is padded in wins a maximum, and counts in an average."""
    model, window = Builder(), {"kernel_shape": [3, 3], "pads": [1, 0, 0, 1]}
    x = model.Pad(model.input(-abs(noise(1, 4, 4, 5))), [0, 0, 1, 2, 0, 0, 2, 1], mode=mode)
    outputs = (
        model.MaxPool(x, **window),
        model.AveragePool(x, **window),
        model.Conv(x, noise(4, 1, 3, 3), group=4, **window),
    )
    model.check(device, *outputs)


@pytest.mark.host_code
def test_work_before_a_window_does_not_reach_its_padding(device):
    model, window = Builder(), {"kernel_shape": [3], "pads": [1, 1]}
    x = model.input(noise(1, 2, 6))
    outputs = [
        model.AveragePool(model.Add(x, 3.0), count_include_pad=1, **window),
        model.Conv(model.Exp(x), noise(2, 1, 3), group=2, **window),
        model.Pad(model.Cos(x), [0, 1, 1, 0, 0, 1]),
        model.Cos(model.Pad(x, [0, 1, 1, 0, 0, 1])),
    ]
    model.check(device, *outputs)


@pytest.mark.host_code
def test_steps_that_seem_to_cancel_do_not(device):
    model, x, whole = Builder(), np.float32([1.0003, -2.7, 70000, np.inf]), np.int32([7, -7, 300, 0])
    a, n = model.input(x), model.input(whole)
    with np.errstate(all="ignore"):
        cases = {
            model.Cast(model.Cast(a, to=10), to=1): np.float32(np.float16(x)),
            model.Cast(model.Cast(n, to=3), to=6): np.int32(whole.astype(np.int8)),
            model.Mul(model.Div(n, np.int32(2)), np.int32(2)): np.int32([6, -6, 300, 0]),
            model.Mul(a, 0.0): x * 0,
            model.Sub(a, a): x - x,
            model.Exp(model.Log(a)): np.exp(np.log(x)),
        }
    model.check(device, *cases, reference=known(*cases.values()))
