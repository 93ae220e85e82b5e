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
FLOAT8_E4M3FN, FLOAT8_E4M3FNUZ = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e4m3fnuz)
FLOAT8_E5M2, FLOAT8_E5M2FNUZ = np.dtype(ml_dtypes.float8_e5m2), np.dtype(ml_dtypes.float8_e5m2fnuz)
FLOAT8_E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)
FLOAT6_E2M3, FLOAT6_E3M2 = np.dtype(ml_dtypes.float6_e2m3fn), np.dtype(ml_dtypes.float6_e3m2fn)
FLOAT4_E2M1 = np.dtype(ml_dtypes.float4_e2m1fn)
INT4, UINT4, INT2, UINT2 = map(np.dtype, (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2))

HALVES = frozenset({FLOAT16, BFLOAT16})
FLOATS = HALVES | {FLOAT32, FLOAT64}
SIGNED = frozenset({INT8, INT16, INT32, INT64})
UNSIGNED = frozenset({UINT8, UINT16, UINT32, UINT64})
INTEGERS = SIGNED | UNSIGNED
NUMBERS = FLOATS | INTEGERS
ELEMENTS = NUMBERS | {BOOL}

# These are only converted and moved. Each takes a byte in memory.
FLOAT8S = frozenset({FLOAT8_E4M3FN, FLOAT8_E4M3FNUZ, FLOAT8_E5M2, FLOAT8_E5M2FNUZ})
SMALL_FLOATS = FLOAT8S | {FLOAT8_E8M0, FLOAT6_E2M3, FLOAT6_E3M2, FLOAT4_E2M1}
SMALL_INTEGERS = frozenset({INT4, UINT4, INT2, UINT2})
STORABLE = ELEMENTS | SMALL_FLOATS | SMALL_INTEGERS

# As kernels/types.cuh and short_types.cuh spell them.
C_NAMES: dict[DType, str] = {
    BOOL: "bool",
    FLOAT16: "f16",
    BFLOAT16: "bf16",
    FLOAT32: "float",
    FLOAT64: "double",
    **{dtype: f"{dtype.kind}{dtype.itemsize * 8}" for dtype in INTEGERS},
    FLOAT8_E4M3FN: "f8e4m3fn",
    FLOAT8_E4M3FNUZ: "f8e4m3fnuz",
    FLOAT8_E5M2: "f8e5m2",
    FLOAT8_E5M2FNUZ: "f8e5m2fnuz",
    FLOAT8_E8M0: "f8e8m0",
    FLOAT6_E2M3: "f6e2m3",
    FLOAT6_E3M2: "f6e3m2",
    FLOAT4_E2M1: "f4e2m1",
    INT4: "i4",
    UINT4: "u4",
    INT2: "i2",
    UINT2: "u2",
}

_COMPUTED_IN: dict[DType, DType] = {
    **dict.fromkeys((FLOAT16, BFLOAT16, *SMALL_FLOATS), FLOAT32),
    INT4: INT8,
    INT2: INT8,
    UINT4: UINT8,
    UINT2: UINT8,
}


def compute_type(dtype: DType) -> DType:
    """A kernel widens short floats and integers on load. `rounding.py` says where it rounds them again."""
    return _COMPUTED_IN.get(dtype, dtype)


def limits(dtype: DType) -> Any:
    """NumPy's finfo or iinfo, for every type of number."""
    describe: Any = ml_dtypes.finfo if compute_type(dtype) in FLOATS else ml_dtypes.iinfo
    return describe(dtype)


def bit_width(dtype: DType) -> int:
    return 8 * dtype.itemsize if dtype in ELEMENTS else int(limits(dtype).bits)


def lowest(dtype: DType) -> float | int:
    return -np.inf if dtype in FLOATS else 0 if dtype == BOOL else int(limits(dtype).min)


def highest(dtype: DType) -> float | int:
    return np.inf if dtype in FLOATS else 1 if dtype == BOOL else int(limits(dtype).max)
