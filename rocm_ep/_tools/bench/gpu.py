"""The card's name, and how much of its memory all processes use together."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rocm_ep._base.errors import ProviderError
from rocm_ep._base.isolation import Worker, WorkerError
from rocm_ep._tools.bench.contenders import CUDA, ROCM

_NAME_BYTES = 256
_POLL_SECONDS = 0.02
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class CardReading:
    name: str
    total_bytes: int
    used_bytes: int


class Gauge:
    """Asks the driver, from a process of its own. Where the driver does not answer, there are no figures."""

    def __init__(self, provider: str, device_id: int) -> None:
        self._device = (provider, device_id)
        self._worker = Worker() if provider in (CUDA, ROCM) else None
        self._baseline = self._peak = 0
        self.card = self._read()

    def close(self) -> None:
        if self._worker:
            self._worker.stop(patience=0)

    def reset(self) -> None:
        self._peak = 0
        self._read()
        self._baseline = self._peak

    def peak_bytes(self) -> int | None:
        """The most that was seen in use since `reset`, above what was then."""
        return self._peak - self._baseline if self._read() else None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Catches memory that is freed again, such as a search's workspace."""
        done = threading.Event()

        def poll() -> None:
            while not done.wait(_POLL_SECONDS):
                self._read()

        thread = threading.Thread(target=poll, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _read(self) -> CardReading | None:
        if self._worker is None:
            return None
        try:
            card = self._worker.call(_read_card, *self._device, timeout=_TIMEOUT_SECONDS)
        except WorkerError:
            self._worker = None
            return None
        self._peak = max(self._peak, card.used_bytes)
        return card


def _read_card(provider: str, device_id: int) -> CardReading:
    name, memory_info = _open_card(provider, device_id)
    free, total = checked(memory_info())
    return CardReading(name, int(total), int(total - free))


@functools.cache
def _open_card(provider: str, device_id: int) -> tuple[str, Callable[[], Any]]:
    if provider == CUDA:
        from cuda.bindings import driver

        device = enter_cuda_device(device_id)
        (name,), memory_info = checked(driver.cuDeviceGetName(_NAME_BYTES, device)), driver.cuMemGetInfo
    else:
        hip = importlib.import_module("hip").hip
        checked(hip.hipSetDevice(device_id))
        (name,), memory_info = checked(hip.hipDeviceGetName(_NAME_BYTES, device_id)), hip.hipMemGetInfo
    return bytes(name).partition(b"\0")[0].decode(errors="replace").strip(), memory_info


def enter_cuda_device(device_id: int) -> Any:
    """Makes its primary context current, and gives its handle."""
    from cuda.bindings import driver

    checked(driver.cuInit(0))
    (device,) = checked(driver.cuDeviceGet(device_id))
    checked(driver.cuCtxSetCurrent(*checked(driver.cuDevicePrimaryCtxRetain(device))))
    return device


def checked(result: Any) -> list[Any]:
    status, *values = result if isinstance(result, tuple) else (result,)
    if int(status) != 0:
        raise ProviderError(f"The driver answered {status!r}.")
    return values
