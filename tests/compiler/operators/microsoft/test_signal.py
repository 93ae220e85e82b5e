"""The CPU provider lacks these operators, so they are compared with NumPy."""

import numpy as np
import pytest

from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import known, noise

pytestmark = pytest.mark.host_code
either_precision = pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=pytest.mark.full)])


def as_complex(x):
    return x[..., 0].astype(np.float64) + 1j * x[..., 1].astype(np.float64)


def as_parts(z, dtype):
    return np.stack([z.real, z.imag], -1).astype(dtype)


@either_precision
@pytest.mark.parametrize("count", [1, 2, pytest.param(3, marks=pytest.mark.full)])
def test_transforms_of_real_signals(device, dtype, count):
    model, axes = MicrosoftBuilder(), range(-count, 0)
    signal, spectrum = noise(2, 3, 6, dtype=dtype), noise(2, 3, 4, 2, dtype=dtype)
    model.check(
        device,
        model.contrib("Rfft", model.input(signal, free=[0]), signal_ndim=count),
        model.contrib("Irfft", model.input(spectrum, free=[0]), signal_ndim=count),
        reference=known(
            as_parts(np.fft.rfftn(signal.astype(np.float64), axes=axes), dtype),
            np.fft.irfftn(as_complex(spectrum), axes=axes).astype(dtype),
        ),
    )


@either_precision
def test_complex_products_broadcast(device, dtype):
    model, arrays = MicrosoftBuilder(), (noise(3, 1, 2, dtype=dtype), noise(5, 2, dtype=dtype))
    outputs = [
        model.contrib(name, *(model.input(x, free=True) for x in arrays)) for name in ("ComplexMul", "ComplexMulConj")
    ]
    a, b = map(as_complex, arrays)
    model.check(device, *outputs, reference=known(as_parts(a * b, dtype), as_parts(a * b.conj(), dtype)))
