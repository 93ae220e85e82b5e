"""Element types: how each is stored, and what it is computed in."""

from typing import Any

import ml_dtypes
import numpy as np

DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT8, INT16, INT32, INT64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
UINT8, UINT16, UINT32, UINT64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
FLOAT16, FLOAT32, FLOAT64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

FLOATS = frozenset({FLOAT16, BFLOAT16, FLOAT32, FLOAT64})
SIGNED = frozenset({INT8, INT16, INT32, INT64})
UNSIGNED = frozenset({UINT8, UINT16, UINT32, UINT64})
INTEGERS = SIGNED | UNSIGNED
NUMBERS = FLOATS | INTEGERS
ELEMENTS = NUMBERS | {BOOL}

# As kernels/types.cuh spells them.
C_NAMES: dict[DType, str] = {
    BOOL: "bool",
    FLOAT16: "f16",
    BFLOAT16: "bf16",
    FLOAT32: "float",
    FLOAT64: "double",
    **{dtype: f"{dtype.kind}{dtype.itemsize * 8}" for dtype in INTEGERS},
}

_COMPUTED_IN: dict[DType, DType] = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32}


def compute_type(dtype: DType) -> DType:
    """Short floats exist only in memory: a kernel widens them on load, and rounds once, on store."""
    return _COMPUTED_IN.get(dtype, dtype)


def lowest(dtype: DType) -> float | int:
    return -np.inf if dtype in FLOATS else 0 if dtype == BOOL else int(np.iinfo(dtype).min)


def highest(dtype: DType) -> float | int:
    return np.inf if dtype in FLOATS else 1 if dtype == BOOL else int(np.iinfo(dtype).max)
