"""The device memory that tensors give back is kept for the next ones. Only a kept block still holds its values."""

import numpy as np
import pytest

from rocm_ep._runtime.registry import open_provider

pytestmark = pytest.mark.host_code

MIB = 1 << 20
MARK = 42
LAYERS = 4


@pytest.fixture
def provider(device, emulated, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_EP_EMULATE_PURPOSE", str(tmp_path))  # any new setting gives a new device
    return open_provider(device.provider)


def count_new_blocks(provider, sizes):
    """Each step's tensors live until the next step's are made, as a key-value cache's do."""
    new = 0
    for size in sizes:
        tensors = [provider.empty([size], np.uint8) for _ in range(LAYERS)]
        for tensor in tensors:
            new += tensor.numpy()[0] != MARK
            tensor.copy_from(np.full(size, MARK, np.uint8))
    return new


def test_a_tensor_that_keeps_growing_seldom_needs_a_new_block(provider):
    assert 0 < count_new_blocks(provider, range(384 * 128, 384 * 256, 384)) <= 20 * LAYERS


def test_blocks_that_nothing_fits_make_way_for_those_in_use(provider):
    stale = [provider.empty([MIB], np.uint8) for _ in range(256)]
    del stale
    assert count_new_blocks(provider, [3 * MIB] * 10) == 2 * LAYERS
