"""Compares outputs as ONNX's own test runner does, except that integers must be equal."""

from typing import Any

import numpy as np

_TWO_BFLOAT16_STEPS = 2.0**-6


def find_difference(actual: Any, expected: Any, rtol: float, atol: float, *, values: bool = True) -> str | None:
    """The first difference between two tensors or nested lists of them. Without `values`, only of types and shapes."""
    if isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
        return _layout_difference(actual, expected) or (
            _value_difference(actual, expected, rtol, atol) if values else None
        )
    if not (isinstance(expected, list) and isinstance(actual, list | tuple)):
        same = type(actual) is type(expected) and actual == expected
        return None if same else f"is a {type(actual).__name__}, unlike the expected {type(expected).__name__}"
    if len(actual) != len(expected):
        return f"has {len(actual)} items, expected {len(expected)}"
    for position, (item, wanted) in enumerate(zip(actual, expected, strict=True)):
        if difference := find_difference(item, wanted, rtol, atol, values=values):
            return f"{position} {difference}"
    return None


def _layout_difference(actual: np.ndarray[Any, Any], expected: np.ndarray[Any, Any]) -> str | None:
    if actual.shape != expected.shape:
        return f"has the shape {list(actual.shape)}, expected {list(expected.shape)}"
    if actual.dtype != expected.dtype and not (actual.dtype.kind in "OU" and expected.dtype.kind in "OU"):
        return f"has the type {actual.dtype}, expected {expected.dtype}"
    return None


def _value_difference(
    actual: np.ndarray[Any, Any], expected: np.ndarray[Any, Any], rtol: float, atol: float
) -> str | None:
    name = expected.dtype.name
    if "float" in name or "complex" in name:
        wide = np.complex128 if "complex" in name else np.float64
        rtol = max(rtol, _TWO_BFLOAT16_STEPS) if name == "bfloat16" else rtol
        with np.errstate(all="ignore"):
            differs = ~np.isclose(actual.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True)
    else:
        differs = actual != expected
    if not np.any(differs):
        return None
    first = tuple(np.argwhere(differs)[0].tolist())
    count = np.count_nonzero(differs)
    return f"differs in {count} of {actual.size} elements: {list(first)} is {actual[first]}, expected {expected[first]}"
