"""Whether data would show a wrong kernel."""

from collections.abc import Sequence

import numpy as np

from rocm_ep._graph.model import Array

_FEWEST_REVEALING_ELEMENTS = 16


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
