"""How to take a Fourier transform. Any length takes n log n.

A fixed length is split into its small factors. One that has a large factor, or is free, becomes a convolution whose
length is a power of two, as in Bluestein's algorithm.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOAT32, FLOAT64, DType
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.regions import Scope, State, Turn, branch, repeat
from rocm_ep._compiler.primitives.rewrite import masked, read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.primitives.whole import Fourier
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import padded_to_a_power_of_two
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor
from rocm_ep._graph.model import Array

_RADICES = (*range(16, 1, -1), 17, 19, 23, 29, 31)  # the best first
_LONGEST_DIRECT_TRANSFORM = 32
_LONGEST_PLAIN_SUM = 512  # about what the convolution's three transforms take for each frequency

_Complex = tuple[Expression, Expression]
# Its value at an outer index and a position; zero where the mask is false.
_Signal = Callable[[Index, Dim, Expression], _Complex]


def _sin_pi(turns: Array) -> Array:
    """Exactly 0 at whole numbers."""
    nearest = np.rint(turns)
    return np.asarray(np.sin(np.pi * (turns - nearest)) * (1 - 2 * (nearest % 2)))


_SIN_PI = {
    real: Function(name, name + "({0})", _sin_pi, 60) for real, name in ((FLOAT32, "sinpif"), (FLOAT64, "sinpi"))
}


def select_fourier(scope: Scope, tensor: Tensor, fourier: Fourier) -> Tensor:
    def signal(index: Index, position: Dim, mask: Expression) -> _Complex:
        bindings: dict[Factor, Dim] = dict(zip((*fourier.outer, fourier.position), (*index, position), strict=True))
        return masked(fourier.real, bindings, mask), masked(fourier.imaginary, bindings, mask)

    def by_factors(_: Scope) -> list[Tensor]:
        return [_by_factors(signal, tensor.shape, length, fourier.sign, tensor.dtype)]

    def by_convolution(inner: Scope) -> list[Tensor]:
        return [_by_convolution(inner, signal, tensor.shape, length, fourier.sign, tensor.dtype)]

    length = unsplit = fourier.position.extent
    while radix := _radix(unsplit):
        unsplit = dims.floor_div(unsplit, radix)
    return branch(scope, dims.at_least(_LONGEST_PLAIN_SUM, unsplit), [by_factors, by_convolution])[0]


def _radix(length: Dim) -> int:
    if not isinstance(length, int) or length <= _LONGEST_DIRECT_TRANSFORM:
        return 0
    return next((factor for factor in _RADICES if length % factor == 0), 0)


def _circle(length: Dim, sign: int, real: DType) -> Tensor:
    """The cosine and the sine of each multiple of the length's smallest angle. The compiler works in float64."""
    precise = FLOAT64 if isinstance(length, int) else real

    def unit(index: Index) -> Expression:
        quarters = scalar.number(4 * sign * index[0] + (1 - index[1]) * length, precise)
        return scalar.cast(
            scalar.call(_SIN_PI[precise], scalar.divide(quarters, scalar.number(2 * length, precise))), real
        )

    return compute((length, 2), real, unit)


def _pair(tensor: Tensor, index: Sequence[Dim], mask: Expression = scalar.TRUE) -> _Complex:
    return read(tensor, (*index, 0), mask), read(tensor, (*index, 1), mask)


def _turned(value: _Complex, factor: Tensor, at: Sequence[Dim], part: Dim) -> Expression:
    """The real or the imaginary part of its product with an element of `factor`."""
    straight = scalar.multiply(value[0], read(factor, (*at, part)))
    if scalar.constant_value(value[1]) == 0:
        return straight
    crossed = scalar.multiply(value[1], read(factor, (*at, 1 - part)))
    return scalar.where(scalar.condition(part), scalar.add(straight, crossed), scalar.subtract(straight, crossed))


def _by_factors(signal: _Signal, shape: Index, length: Dim, sign: int, real: DType) -> Tensor:
    """`shape` is [*outer, the first frequencies, parts]."""
    if radix := _radix(length):
        shorter = dims.floor_div(length, radix)
        decimated: _Signal = lambda i, at, mask: signal(i[:-1], at * radix + i[-1], mask)  # noqa: E731
        inner = _by_factors(decimated, (*shape[:-2], radix, shorter, 2), shorter, sign, real)
    circle = _circle(length, sign, real)

    def term(index: Index, position: Index) -> Expression:
        *item, frequency, part = index
        if radix:
            value = _pair(inner, (*item, *position, dims.mod(frequency, shorter)))
        else:
            value = signal(tuple(item), position[0], scalar.TRUE)
        return _turned(value, circle, (dims.mod(frequency * position[0], length),), part)

    return reduce(Reducer.SUM, shape, [radix or length], term)


def _by_convolution(scope: Scope, signal: _Signal, shape: Index, length: Dim, sign: int, real: DType) -> Tensor:
    """2nk is n^2 + k^2 - (k - n)^2. So the transform is a chirp, times the chirped signal convolved with another."""
    outer, circle = shape[:-2], _circle(2 * length, sign, real)
    padded = dims.maximum(padded_to_a_power_of_two(2 * length), 2)
    squares = compute((length, 2), real, lambda i: read(circle, (dims.mod(i[0] * i[0], 2 * length), i[1])))

    def chirped(index: Index) -> Expression:
        value = signal(index[:-2], index[-2], scalar.condition(dims.less(index[-2], length)))
        return _turned(value, squares, (dims.minimum(index[-2], length - 1),), index[-1])

    def conjugate_chirp(index: Index) -> Expression:
        distance = dims.minimum(index[0], padded - index[0])
        value = read(squares, (distance, index[1]), scalar.condition(dims.less(distance, length)))
        return scalar.where(scalar.condition(index[1]), scalar.subtract(0, value), value)

    spectrum = _of_a_power_of_two(scope, compute((*outer, padded, 2), real, chirped), -1)
    response = _of_a_power_of_two(scope, compute((padded, 2), real, conjugate_chirp), -1)
    filtered = compute(spectrum.shape, real, lambda i: _turned(_pair(spectrum, i[:-1]), response, i[-2:-1], i[-1]))
    convolved = _of_a_power_of_two(scope, filtered, 1)

    def element(index: Index) -> Expression:
        value = _turned(_pair(convolved, index[:-1]), squares, index[-2:-1], index[-1])
        return scalar.divide(value, scalar.number(padded, real))

    return compute(shape, real, element)


def _of_a_power_of_two(scope: Scope, x: Tensor, sign: int) -> Tensor:
    """Transforms [*outer, length, 2]. A free length takes a loop, whose every turn joins transforms in pairs."""
    length = x.shape[-2]
    if isinstance(length, int):
        return _by_factors(lambda i, at, mask: _pair(x, (*i, at), mask), x.shape, length, sign, x.dtype)
    circle, half = _circle(length, sign, x.dtype), dims.floor_div(length, 2)

    def join(_: Scope, turn: Dim, state: State) -> Turn:
        (parts,), (size,) = state.tensors, state.counts

        def element(index: Index) -> Expression:
            *item, position, part = index
            even = dims.floor_div(position, 2 * size) * size + dims.mod(position, size)
            angle = dims.mod(position, 2 * size) * dims.floor_div(half, size)
            odd = _turned(_pair(parts, (*item, even + half)), circle, (angle,), part)
            return scalar.add(read(parts, (*item, even, part)), odd)

        return Turn(State([compute(x.shape, x.dtype, element)], [2 * size], dims.less(size, half)))

    return repeat(scope, None, State([x], [1]), join).state.tensors[0]
