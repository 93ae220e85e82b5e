"""Collects the times that a provider reports for its launches."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from rocm_ep._runtime.registry.abi import decode_text


class TimedLaunch(NamedTuple):
    kernel: str
    label: str
    start_us: float  # from the start of the run's first launch
    duration_us: float


_collected: ContextVar[list[TimedLaunch] | None] = ContextVar("launches", default=None)


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_double, ctypes.c_double)  # type: ignore[untyped-decorator]
def _report(kernel: bytes, label: bytes, start: float, duration: float) -> None:
    if (launches := _collected.get()) is not None:
        launches.append(TimedLaunch(decode_text(kernel), decode_text(label), start, duration))


_REPORT_ADDRESS = ctypes.cast(_report, ctypes.c_void_p).value


def launch_reporter() -> int | None:
    """The `report_launch` of a run that this thread starts now."""
    return None if _collected.get() is None else _REPORT_ADDRESS


@contextmanager
def timing_launches() -> Iterator[list[TimedLaunch]]:
    """Gives the list that this thread's bound runs fill meanwhile."""
    launches: list[TimedLaunch] = []
    token = _collected.set(launches)
    try:
        yield launches
    finally:
        _collected.reset(token)
