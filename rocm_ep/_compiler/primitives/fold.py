"""Evaluates constant expressions with NumPy. This folds constants, and packs weights into their kernels' layouts."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from rocm_ep._base.errors import ModelError
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import static_shape
from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.primitives.expression import Expression, Form, Lookup, loads, walk
from rocm_ep._compiler.primitives.tensor import Constant, Loop, Map, Packed, Tensor
from rocm_ep._compiler.symbolic.indexing import count, extents
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, bounds, terms
from rocm_ep._graph.model import Array

_OPERATIONS: dict[Kind, Callable[..., Any]] = {
    Kind.FLOOR_DIV: np.floor_divide,
    Kind.MOD: np.mod,
    Kind.MINIMUM: np.minimum,
    Kind.MAXIMUM: np.maximum,
    Kind.NOT_NEGATIVE: lambda a: np.greater_equal(a, 0).astype(np.int64),
    Kind.IS_ZERO: lambda a: np.equal(a, 0).astype(np.int64),
    Kind.SELECT: np.where,
}

_PACKING_STEP = 64

_folded: weakref.WeakKeyDictionary[Tensor, Array] = weakref.WeakKeyDictionary()


def fold(tensor: Tensor) -> Array:
    """The elements of a tensor that `is_constant`."""
    if isinstance(tensor.primitive, Constant):
        return tensor.primitive.array
    if isinstance(tensor.primitive, Packed):
        return _pack(tensor, tensor.primitive)
    # A long chain of constant operators must not become a deep recursion.
    pending = [tensor]
    while tensor not in _folded:
        primitive = pending[-1].primitive
        assert isinstance(primitive, Map)
        operands = (load.detail for load in loads([primitive.value]))
        missing = next((t for t in operands if not isinstance(t.primitive, Constant) and t not in _folded), None)
        if missing is not None:
            pending.append(missing)
        else:
            ready = pending.pop()
            _folded[ready] = evaluate(primitive.value, primitive.loop, ready.dtype)
    return _folded[tensor]


def _pack(tensor: Tensor, primitive: Packed) -> Array:
    rows, padded, length = (bounds(size)[1] for size in (*tensor.shape, count(primitive.inner)))
    values = evaluate(primitive.value, primitive.outer + primitive.inner, tensor.dtype).reshape(rows, length)
    array = np.zeros((rows, padded), tensor.dtype)
    # This is often a transposition, which is several times as fast in pieces that fit in the cache.
    step = length if values.flags.c_contiguous else _PACKING_STEP
    for start in range(0, length, max(step, 1)):
        array[:, start : min(start + step, length)] = values[:, start : start + step]
    return array


def evaluate(value: Expression, loop: Loop, dtype: DType) -> Array:
    """An expression that `is_foldable`, at every point of `loop`. The result may be a strided view."""
    shape = static_shape(extents(loop))
    assert shape is not None
    if 0 in shape:
        return np.empty(shape, dtype)
    grid = _Grid(loop, shape)
    with np.errstate(all="ignore"):
        # A bare load skips the round trip through the type of arithmetic.
        for part in walk([value]):
            result = grid.value(part)
            grid.values[part] = result if part is value else np.asarray(result).astype(part.dtype, copy=False)
    return np.broadcast_to(scalar.convert(np.asarray(grid.values[value]), dtype), shape)


class _Grid:
    """Each variable is an array along an axis of its own, so a value is only as large as what it depends on."""

    def __init__(self, loop: Loop, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.axes: dict[Factor, int] = {variable: axis for axis, variable in enumerate(loop)}
        self.values: dict[Expression, Any] = {}

    def value(self, part: Expression) -> Any:
        operands = [self.values[operand] for operand in part.operands]
        match part.form:
            case Form.CONSTANT:
                return scalar.constant_value(part)
            case Form.INTEGER:
                return self.dim(part.dims[0])
            case Form.CALL:
                return part.detail.fold(*operands)
            case Form.CAST:
                return scalar.convert(operands[0], part.detail)
            case Form.CHECK:
                extent = self.dim(part.dims[0])
                inside = (operands[0] >= -extent) & (operands[0] < extent)
                if np.any(operands[1] & ~inside):
                    raise ModelError(part.detail)
                return operands[1] & inside
            case _:
                return self.load(part, operands[0])

    def dim(self, dim: Dim) -> Any:
        result: Any = np.int64(0)
        for monomial, scale in terms(dim):
            term: Any = np.int64(scale)
            for factor in monomial:
                term = term * self.factor(factor)
            result = result + term
        return result

    def factor(self, factor: Factor) -> Any:
        if isinstance(factor, Lookup):
            return self.values[factor.expression].astype(np.int64)
        if isinstance(factor, Operation):
            return _OPERATIONS[factor.kind](*map(self.dim, factor.operands))
        axis = self.axes[factor]
        return np.arange(self.shape[axis]).reshape([-1] + [1] * (len(self.shape) - 1 - axis))

    def load(self, part: Expression, mask: Any) -> Any:
        array = fold(part.detail)
        if part.operands[0] is scalar.TRUE and (view := self.strided(array, part.dims)) is not None:
            return view
        index = tuple(np.clip(self.dim(dim), 0, extent - 1) for dim, extent in zip(part.dims, array.shape, strict=True))
        return np.where(mask, array[index], np.zeros((), array.dtype))

    def strided(self, array: Array, index: tuple[Dim, ...]) -> Array | None:
        """A linear index needs no copy, which matters for the weights of a large model."""
        strides, shape, corner = [0] * len(self.shape), [1] * len(self.shape), []
        for dim, extent, stride in zip(index, array.shape, array.strides, strict=True):
            if bounds(dim)[0] < 0 or bounds(dim)[1] >= extent:
                return None
            start = 0
            for monomial, scale in terms(dim):
                if not monomial:
                    start = scale
                elif len(monomial) == 1 and monomial[0] in self.axes:
                    axis = self.axes[monomial[0]]
                    strides[axis] += scale * stride
                    shape[axis] = self.shape[axis]
                else:
                    return None
            corner.append(slice(start, None))
        # as_strided does not know every element type, so it sees only their size.
        cut: Any = (*corner, ...)
        opaque = array[cut].view(f"u{array.itemsize}")
        return np.lib.stride_tricks.as_strided(opaque, shape, strides, writeable=False).view(array.dtype)
