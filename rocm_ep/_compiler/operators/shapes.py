"""Operators that report a shape, or make a tensor from one."""

import math

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, every_index, from_dims, from_elements, is_constant, static_shape
from rocm_ep._compiler.primitives.dtypes import FLOAT64, FLOATS, INT32, INT64, NUMBERS, STORABLE
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.rounding import as_stored
from rocm_ep._compiler.primitives.size_arithmetic import assuming_no_wrap
from rocm_ep._compiler.primitives.tensor import Map, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Shape
from rocm_ep._graph.model import Array

_LONGEST_SHAPE = 32


def shape_from(ctx: Context, sizes: Tensor) -> Shape:
    return tuple(ctx.extent(size, "size {} is negative") for size in ctx.values(sizes))


def as_plain_sizes(ctx: Context, x: Tensor) -> Tensor:
    """The same elements. If they are int32 sizes, the optimistic variant guesses that they have not wrapped."""
    primitive, shape = x.primitive, static_shape(x.shape)
    if x.dtype != INT32 or shape is None or math.prod(shape) > _LONGEST_SHAPE or is_constant(x):
        return x
    if not isinstance(primitive, Map) or primitive.loads:
        return x
    found = [scalar.as_dim(read(x, index)) for index in every_index(shape)]
    sizes = [size for size in found if size is not None]
    if len(sizes) < len(found) or (plain := [assuming_no_wrap(size, ctx.checks) for size in sizes]) == sizes:
        return x
    return from_elements([scalar.integer(size, INT32) for size in plain], shape, INT32)


@operator("Shape", types=STORABLE)
def shape(ctx: Context, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return from_dims([ctx.checks.simplest(size) for size in x.shape[start:end]], INT64)


@operator("Size", types=STORABLE)
def size(ctx: Context, x: Tensor) -> Tensor:
    return from_elements([scalar.integer(x.size)], (), INT64)


@operator("ConstantOfShape", since=9, types={INT64}, other_types=STORABLE)
def constant_of_shape(ctx: Context, sizes: Tensor, *, value: Array | None = None) -> Tensor:
    fill = np.zeros(1, np.float32) if value is None else value.reshape(-1)
    ctx.require(fill.size == 1, "the value has {} elements instead of one", fill.size)
    return compute(shape_from(ctx, sizes), fill.dtype, lambda index: scalar.constant(fill[0], fill.dtype))


@operator("Expand", since=8)
def expand(ctx: Context, x: Tensor, sizes: Tensor) -> Tensor:
    result = ctx.broadcast_shape(x.shape, shape_from(ctx, sizes))
    return compute(result, x.dtype, lambda index: ctx.read_broadcast(x, result, index))


def _as_double(value: Expression) -> Expression:
    return scalar.cast(as_stored(value), FLOAT64)


@operator("Range", since=11, types=NUMBERS)
def arange(ctx: Context, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    start, limit, delta = (ctx.scalar(x, "an input") for x in (start, limit, delta))
    if start.dtype not in FLOATS:
        (first,), (end,), (step,) = (ctx.values(as_plain_sizes(ctx, x)) for x in (start, limit, delta))
        ctx.require(1 - dims.equal(step, 0), "delta is zero")
        length = dims.maximum(-dims.floor_div(first - end, step), 0)
        return compute(
            [length], start.dtype, lambda index: scalar.cast(scalar.integer(first + index[0] * step), start.dtype)
        )
    origin, stop, stride = (read(x, ()) for x in (start, limit, delta))
    steps = scalar.divide(scalar.subtract(_as_double(stop), _as_double(origin)), _as_double(stride))
    counted = scalar.where(scalar.equal(stride, 0), -1, scalar.maximum(scalar.call(functions.CEIL, steps), 0))
    (length,) = ctx.values(compute((), INT64, lambda index: scalar.cast(counted, INT64)))
    ctx.require(dims.at_least(length, 0), "delta is zero")
    return compute(
        [dims.maximum(length, 0)],
        start.dtype,
        lambda index: scalar.add(origin, scalar.multiply(scalar.cast(scalar.integer(index[0]), origin.dtype), stride)),
    )
