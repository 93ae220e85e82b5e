"""`use_tf32=1`, where the card has such an instruction and where it has none."""

import numpy as np
import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._runtime.registry import open_provider
from tests.support.operators import Builder, assert_close, cpu_provider, gpu_session, noise


def test_tf32_keeps_ten_bits_with_no_bias(device):
    left, right = np.exp(noise(40, 256)), np.exp(noise(256, 48))
    left[0], right[:, 0] = np.arange(256) % 37, np.arange(256) % 5
    left[1, 7], left[2, 7] = np.uint32(0x7F800001).view(np.float32), np.inf
    model = Builder()
    proto = model.proto(model.MatMul(model.input(left), right))
    (actual,) = gpu_session(proto, device, use_tf32=1).run(None, model.feeds)
    expected = left[3:].astype(np.float64) @ right
    errors = actual[3:] / expected - 1
    assert abs(errors).max() < 1e-3
    assert abs(errors.mean()) < 5e-5  # truncation alone would give -7e-4
    assert (abs(errors).max() > 1e-5) == (find_target(open_provider(device.provider).target).tf32_atom is not None)
    assert actual[0, 0] == left[0] @ right[:, 0]
    assert np.isnan(actual[1]).all()
    assert (actual[2] == np.inf).all()


@pytest.mark.full
def test_convolution_and_attention_in_tf32(device):
    model = Builder()
    image = model.Conv(model.input(noise(1, 16, 9, 9)), noise(24, 16, 3, 3))
    q, k, v = (model.input(noise(*shape) / 2) for shape in ((70, 32), (32, 90), (90, 32)))
    proto = model.proto(image, model.MatMul(model.Softmax(model.MatMul(q, k)), v))
    results = gpu_session(proto, device, use_tf32=1).run(None, model.feeds)
    for actual, expected in zip(results, cpu_provider(proto)(model.feeds), strict=True):
        assert_close(actual, expected, precision="float16")
