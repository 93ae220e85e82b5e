"""ONNX's numbers for element types, which plans and the provider ABI use. Kept here so that onnx need not load."""

from typing import Any

import numpy as np

from rocm_ep._base.errors import InputError

# Types narrower than a byte take a whole byte, as in NumPy.
_NUMPY_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
}
_ML_DTYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
_BY_NAME = {name: number for number, name in (_NUMPY_TYPES | _ML_DTYPES).items()}


class _ElementTypes(dict[np.dtype[Any], int]):
    def __missing__(self, dtype: np.dtype[Any]) -> int:
        if dtype.name not in _BY_NAME or not dtype.isnative:
            raise InputError(f"A provider cannot take elements of type {dtype}. Use a numeric or boolean array.")
        return self.setdefault(dtype, _BY_NAME[dtype.name])


class _Dtypes(dict[int, np.dtype[Any]]):
    def __missing__(self, element_type: int) -> np.dtype[Any]:
        if element_type in _ML_DTYPES:
            import ml_dtypes  # slow to import, and most models never need it

            return self.setdefault(element_type, np.dtype(getattr(ml_dtypes, _ML_DTYPES[element_type])))
        return self.setdefault(element_type, np.dtype(_NUMPY_TYPES[element_type]))


# Dictionaries rather than functions, because every run looks up each of its tensors.
ELEMENT_TYPES: dict[np.dtype[Any], int] = _ElementTypes()
DTYPES: dict[int, np.dtype[Any]] = _Dtypes()


def has_element_type(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _BY_NAME
