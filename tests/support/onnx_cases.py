"""ONNX's own node cases, whole or in two parts."""

import functools
import zlib

from rocm_ep._tools.conformance.cases import load_cases

_SAMPLED = 12


@functools.cache
def cases(part):
    """The sample is chosen by name, so that a new onnx leaves it as it was."""
    in_sample = {"all": (True, False), "sample": (True,), "rest": (False,)}[part]
    return [case for case in load_cases() if (zlib.crc32(case.name.encode()) % _SAMPLED == 0) in in_sample]
