"""A device that runs out of memory."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, assert_close, noise
from tests.support.small_models import CPU, assert_runs_as_reference, encoded, no_fallback, on_device

pytestmark = pytest.mark.host_code

FILL = "g (float[1] x, int64[1] n) => (float[k] y) { e = Expand(x, n) y = Softmax(e) }"


def fill(count):
    return {"x": np.ones(1, np.float32), "n": np.array([count])}


@pytest.mark.parametrize(
    ("limit", "count", "message"),
    [
        ({}, 2**38, "(?i)out of memory"),
        ({}, 2**60, "no device has"),
        ({"gpu_mem_limit": 2**20}, 2**20, "gpu_mem_limit"),
    ],
)
def test_a_run_that_does_not_fit_is_an_error_and_the_session_goes_on(device, limit, count, message):
    session = on_device(FILL, device, no_fallback(), **limit)
    for _ in range(2):
        assert_runs_as_reference(session, FILL, fill(1000))
        with pytest.raises(rocm_ep.Error, match=message):
            session.run(None, fill(count))


def test_weights_that_do_not_fit_hand_over_to_the_cpu_or_are_an_error(device):
    model = Builder()
    x, weights = noise(2**18), noise(2**18, seed=1)
    proto = model.proto(model.Add(model.input(x), weights))
    with pytest.warns(UserWarning, match="gpu_mem_limit"):
        session = rocm_ep.InferenceSession(encoded(proto), providers=device.providers(gpu_mem_limit=2**19))
    assert session.get_providers() == [CPU]
    assert_close(session.run(None, model.feeds)[0], x + weights)
    with pytest.raises(rocm_ep.Error, match="gpu_mem_limit"):
        on_device(proto, device, no_fallback(), gpu_mem_limit=2**19)
