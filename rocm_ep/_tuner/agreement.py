"""Whether a candidate computed what the default tilings compute."""

from collections.abc import Sequence

import numpy as np

from rocm_ep._graph.model import Array

# Of an element plus the root mean square. Another order of summing is off by under 0.2%, a misplaced element by 100%.
_TOLERANCE = 0.02
_FEWEST_REVEALING_ELEMENTS = 16


def agrees(actual: Array, expected: Array) -> bool:
    if actual.shape != expected.shape:
        return False
    if actual.tobytes() == expected.tobytes():
        return True
    with np.errstate(all="ignore"):
        found, wanted = actual.astype(np.float64), expected.astype(np.float64)
        finite = wanted[np.isfinite(wanted)]
        scale = np.sqrt(np.mean(np.square(finite))) if finite.size else 0
        rounding = int(expected.dtype.kind in "iu")  # a quantised value may fall to the other side
        return bool(np.allclose(found, wanted, _TOLERANCE, _TOLERANCE * scale + rounding, equal_nan=True))


def reveals_errors(expected: Array) -> bool:
    """Among equal values, a misplaced one cannot be seen."""
    with np.errstate(all="ignore"):
        values = expected.astype(np.float32)
    finite = values[np.isfinite(values)]
    if expected.size < _FEWEST_REVEALING_ELEMENTS:
        return finite.size == expected.size
    return bool(finite.size and finite.min() != finite.max())


def revealing(inputs: Sequence[Array]) -> list[Array]:
    """Applications warm up on zeros, which any kernel multiplies correctly. Noise takes their place."""
    random = np.random.default_rng(0)
    return [
        random.standard_normal(array.shape).astype(array.dtype)
        if array.dtype.kind == "f" and array.size >= _FEWEST_REVEALING_ELEMENTS and not reveals_errors(array)
        else array
        for array in inputs
    ]
