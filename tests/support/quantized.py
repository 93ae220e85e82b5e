"""Data for tests of quantised operators."""

import ml_dtypes
import numpy as np


def codes(*shape, dtype=np.uint8, seed=0):
    """Over the type's whole range."""
    info = ml_dtypes.iinfo(dtype)
    return np.asarray(np.random.default_rng([seed, *shape]).integers(info.min, info.max + 1, shape)).astype(dtype)


def scales(*shape, dtype=np.float32, around=0.01):
    return np.asarray(around * np.random.default_rng([len(shape), *shape]).uniform(0.5, 1.5, shape)).astype(dtype)
