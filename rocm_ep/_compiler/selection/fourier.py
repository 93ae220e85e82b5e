"""How to take a Fourier transform: sums in float64, in stages where the length has small factors."""

from collections.abc import Callable

import numpy as np

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOAT64
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.primitives.whole import Fourier
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor
from rocm_ep._graph.model import Array

_LARGEST_RADIX = 32
_LONGEST_DIRECT_TRANSFORM = 64

# The real and imaginary parts at an outer index and a position.
_Signal = Callable[[Index, Dim], tuple[Expression, Expression]]


def _sin_pi(turns: Array) -> Array:
    """Exactly 0 at whole numbers."""
    nearest = np.rint(turns)
    return np.asarray(np.sin(np.pi * (turns - nearest)) * (1 - 2 * (nearest % 2)))


_SIN_PI = Function("sinpi", "sinpi({0})", _sin_pi, 60)


def select_fourier(tensor: Tensor, fourier: Fourier) -> Tensor:
    def signal(index: Index, position: Dim) -> tuple[Expression, Expression]:
        bindings: dict[Factor, Dim] = dict(zip((*fourier.outer, fourier.position), (*index, position), strict=True))
        return rewrite(fourier.real, bindings), rewrite(fourier.imaginary, bindings)

    *outer, bins, parts = tensor.shape
    return _transform(signal, tuple(outer), fourier.position.extent, bins, parts, fourier.sign)


def _transform(signal: _Signal, outer: Index, length: Dim, bins: Dim, parts: Dim, sign: int) -> Tensor:
    """The first `bins` frequencies, as [*outer, bins, parts]. A fixed length is split into factors, as in an FFT."""
    radix = 0
    if isinstance(length, int) and length > _LONGEST_DIRECT_TRANSFORM:
        radix = max((factor for factor in range(2, _LARGEST_RADIX + 1) if length % factor == 0), default=0)
    if radix:
        shorter = dims.floor_div(length, radix)
        inner = _transform(lambda i, at: signal(i[:-1], at * radix + i[-1]), (*outer, radix), shorter, shorter, 2, sign)

    def unit(index: Index) -> Expression:
        """The cosine and the sine of each multiple of the length's smallest angle."""
        quarters = scalar.number(4 * sign * index[0] + (1 - index[1]) * length, FLOAT64)
        return scalar.call(_SIN_PI, scalar.divide(quarters, scalar.number(2 * length, FLOAT64)))

    circle = compute((length, 2), FLOAT64, unit)

    def term(index: Index, position: Index) -> Expression:
        *item, frequency, part = index
        if radix:
            real, imaginary = (read(inner, (*item, *position, dims.mod(frequency, shorter), i)) for i in (0, 1))
        else:
            real, imaginary = signal(tuple(item), position[0])
        angle = dims.mod(frequency * position[0], length)
        value = scalar.multiply(real, read(circle, (angle, part)))
        if scalar.constant_value(imaginary) == 0:
            return value
        crossed = scalar.multiply(imaginary, read(circle, (angle, 1 - part)))
        return scalar.where(scalar.condition(part), scalar.add(value, crossed), scalar.subtract(value, crossed))

    return reduce(Reducer.SUM, (*outer, bins, parts), [radix or length], term)
