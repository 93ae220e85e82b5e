"""The removed provider's options that are about memory."""

import ctypes
import gc

import numpy as np
import pytest

import rocm_ep
from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._runtime.registry import open_provider
from tests.support.small_models import WHOLE, assert_runs_as_reference, feeds, no_fallback, on_device

pytestmark = pytest.mark.host_code

ALLOCATE, FREE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t), ctypes.CFUNCTYPE(None, ctypes.c_void_p)
REMOVED = {
    "device_id": "0",
    "gpu_mem_limit": "1073741824",
    "arena_extend_strategy": "kSameAsRequested",
    "miopen_conv_exhaustive_search": "1",
    "miopen_conv_use_max_workspace": "0",
    "do_copy_in_default_stream": "0",
    "has_user_compute_stream": "0",
    "user_compute_stream": "0",
    "gpu_external_alloc": "0",
    "gpu_external_free": "0",
    "gpu_external_empty_cache": "0",
    "enable_hip_graph": "1",
    "tunable_op_enable": "1",
    "tunable_op_tuning_enable": "1",
    "tunable_op_max_tuning_duration_ms": "50",
}


class Allocator:
    """An application's, which has nothing until its cache is emptied."""

    def __init__(self, device, offset=0):
        provider, self.blocks, self.is_empty = open_provider(device.provider), {}, True

        def allocate(size):
            if self.is_empty:
                return None
            block = provider.empty([size + offset], np.uint8)
            self.blocks[block.address + offset] = block
            return block.address + offset

        self._functions = {
            "gpu_external_alloc": ALLOCATE(allocate),
            "gpu_external_free": FREE(self.blocks.__delitem__),
            "gpu_external_empty_cache": ctypes.CFUNCTYPE(None)(lambda: setattr(self, "is_empty", False)),
        }
        self.options = {key: ctypes.cast(f, ctypes.c_void_p).value for key, f in self._functions.items()}


def test_all_15_are_known_and_read_back(monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")
    provider = open_provider("ROCMExecutionProvider", REMOVED)
    assert (len(REMOVED), provider.warnings) == (15, [])
    assert provider.options.items() >= REMOVED.items()


def test_gpu_mem_limit_bounds_the_session(device):
    session = on_device(WHOLE, device, no_fallback(), gpu_mem_limit=100_000)
    for rows in (1000, 3500):  # the second leaves no room to spare
        assert_runs_as_reference(session, WHOLE, feeds(rows))
        assert session.get_stats()["arena_bytes"] <= 100_000
    with pytest.raises(ProviderError, match=r"needs \d+ bytes.*gpu_mem_limit is 100000"):
        session.run(None, feeds(10_000))
    assert_runs_as_reference(session, WHOLE, feeds())


def test_arena_extend_strategy_decides_the_room_to_grow(device):
    def arena_bytes(*sizes, **options):
        session = on_device(WHOLE, device, **options)
        for rows in sizes:
            assert_runs_as_reference(session, WHOLE, feeds(rows))
        return session.get_stats()["arena_bytes"]

    assert arena_bytes(1000) == arena_bytes(1, 1000, arena_extend_strategy="kSameAsRequested") < arena_bytes(1, 1000)


def test_the_applications_allocator_gives_the_sessions_memory_and_gets_it_back(device):
    allocator = Allocator(device)
    session = on_device(WHOLE, device, no_fallback(), **allocator.options)
    assert_runs_as_reference(session, WHOLE, feeds(1000))
    assert sum(block.nbytes for block in allocator.blocks.values()) >= session.get_stats()["arena_bytes"] > 0
    del session
    gc.collect()
    assert not allocator.blocks


def test_a_misaligned_block_is_refused(device):
    allocator = Allocator(device, offset=16)
    with pytest.raises(InputError, match="Align its blocks to 256"):
        on_device(WHOLE, device, **allocator.options).run(None, feeds())
    assert not allocator.blocks


@pytest.mark.parametrize(
    "option",
    [
        {"gpu_mem_limit": "2GB"},
        {"arena_extend_strategy": "big"},
        {"gpu_external_alloc": 4096},
        {"tunable_op_enable": 2},
    ],
    ids=lambda option: next(iter(option)),
)
def test_a_bad_value_is_an_error(device, option):
    with pytest.raises(rocm_ep.Error, match=next(iter(option))):
        on_device(WHOLE, device, **option)
