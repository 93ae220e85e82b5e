"""How far outputs are from a reference's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def relative_error(outputs: Sequence[Any], references: Sequence[Any]) -> float:
    """The largest relative L2 error of any output. Infinite where shapes, types, NaNs or infinities differ."""
    if len(outputs) != len(references):
        return math.inf
    return max(map(_error_of, outputs, references), default=0.0)


def _error_of(output: Any, reference: Any) -> float:
    if isinstance(reference, list):
        return relative_error(output, reference) if isinstance(output, list) else math.inf
    if isinstance(reference, dict):
        if not isinstance(output, dict) or output.keys() != reference.keys():
            return math.inf
        return _error_of(np.array([output[key] for key in reference]), np.array(list(reference.values())))
    output, reference = np.asarray(output), np.asarray(reference)
    if (output.shape, output.dtype) != (reference.shape, reference.dtype):
        return math.inf
    if reference.dtype.kind in "OSU":
        return 0.0 if np.array_equal(output, reference) else math.inf
    output, reference = output.astype(np.float64), reference.astype(np.float64)
    finite = np.isfinite(reference)
    if not np.array_equal(output[~finite], reference[~finite], equal_nan=True):
        return math.inf
    distance, size = _norm(output[finite] - reference[finite]), _norm(reference[finite])
    if distance == 0:
        return 0.0
    return float(distance / size) if size and np.isfinite(distance) else math.inf


def _norm(vector: Any) -> float:
    """Not by OpenBLAS, whose threads then spin on every core, and disturb whatever is timed next."""
    return math.sqrt(np.einsum("i,i", vector, vector))
