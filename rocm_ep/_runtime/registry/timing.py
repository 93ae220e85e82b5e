"""Collects the times that a provider reports for its launches."""

import ctypes
from typing import NamedTuple

from rocm_ep._runtime.registry.abi import decode_text

_REPORT_LAUNCH = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_double, ctypes.c_double)


class TimedLaunch(NamedTuple):
    kernel: str
    label: str
    start_us: float  # from the start of the run's first launch
    duration_us: float


def reporting_to(launches: list[TimedLaunch]) -> ctypes.c_void_p:
    """A run's `report_launch`, which must be kept until the run ends."""

    def report(kernel: bytes, label: bytes, start: float, duration: float) -> None:
        launches.append(TimedLaunch(decode_text(kernel), decode_text(label), start, duration))

    return ctypes.cast(_REPORT_LAUNCH(report), ctypes.c_void_p)
