"""The random operators. With a seed, a new session repeats the same sequence of results."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.reductions import reduce_over
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, stored
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT64, FLOATS, DType, compute_type
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.ordered import prefix, search
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, flatten
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.value_types import DTYPES

_FRACTION = Function("random_fraction", "random_fraction<{T}>({0}, {1}, {2})", None, 30, header="random.cuh")
_COS_PI = Function("cospi", "cospi{f}({0})", None, 20)
_FLOAT = 1  # ONNX's number for float32
_INT32 = 6


def _drawn(
    ctx: Context,
    shape: Sequence[Dim],
    dtype: DType,
    seed: float | None,
    element: Callable[..., Expression],
    uses: int = 1,
) -> Tensor:
    """`element` takes `uses` independent fractions. The result is stored, so that every reader sees the same."""
    key = scalar.integer(int(np.float64(seed or 0).view(np.int64)))
    draw = scalar.integer(ctx.run_time.draw(seeded=seed is not None))
    real = compute_type(dtype)

    def drawn(index: Index) -> Expression:
        first = scalar.multiply(scalar.integer(flatten(index, shape)), uses)
        return element(*(scalar.call(_FRACTION, key, draw, scalar.add(first, i), dtype=real) for i in range(uses)))

    return stored(compute(shape, dtype, drawn))


def _sizes(ctx: Context, shape: Sequence[int]) -> list[Dim]:
    return [ctx.extent(size, "size {} is negative") for size in shape]


def _uniform(ctx: Context, shape: Sequence[Dim], dtype: DType, seed: float | None, low: float, high: float) -> Tensor:
    ctx.require(dtype in FLOATS, "dtype is not a float")
    # Rounding to the stored type must not reach the upper end.
    top = max(float(np.nextafter(dtype.type(high), dtype.type(low))), low) if high > low else math.inf
    return _drawn(
        ctx, shape, dtype, seed, lambda u: scalar.minimum(scalar.add(scalar.multiply(u, high - low), low), top)
    )


def _normal(ctx: Context, shape: Sequence[Dim], dtype: DType, seed: float | None, mean: float, scale: float) -> Tensor:
    ctx.require(dtype in FLOATS, "dtype is not a float")

    def box_muller(u: Expression, v: Expression) -> Expression:
        radius = scalar.call(functions.SQRT, scalar.multiply(scalar.call(functions.LOG, scalar.subtract(1, u)), -2))
        return scalar.add(scalar.multiply(scalar.multiply(radius, scalar.call(_COS_PI, scalar.add(v, v))), scale), mean)

    return _drawn(ctx, shape, dtype, seed, box_muller, uses=2)


@operator("RandomUniform", types=FLOATS)
def random_uniform(
    ctx: Context,
    *,
    shape: Sequence[int],
    dtype: int = _FLOAT,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Tensor:
    return _uniform(ctx, _sizes(ctx, shape), DTYPES[dtype], seed, low, high)


@operator("RandomUniformLike")
def random_uniform_like(
    ctx: Context, x: Tensor, *, dtype: int = 0, high: float = 1.0, low: float = 0.0, seed: float | None = None
) -> Tensor:
    return _uniform(ctx, x.shape, DTYPES.get(dtype, x.dtype), seed, low, high)


@operator("RandomNormal", types=FLOATS)
def random_normal(
    ctx: Context,
    *,
    shape: Sequence[int],
    dtype: int = _FLOAT,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return _normal(ctx, _sizes(ctx, shape), DTYPES[dtype], seed, mean, scale)


@operator("RandomNormalLike")
def random_normal_like(
    ctx: Context, x: Tensor, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Tensor:
    return _normal(ctx, x.shape, DTYPES.get(dtype, x.dtype), seed, mean, scale)


@operator("Bernoulli", since=15, types=FLOATS)
def bernoulli(ctx: Context, chances: Tensor, *, dtype: int = 0, seed: float | None = None) -> Tensor:
    result = DTYPES.get(dtype, chances.dtype)
    fractions = _drawn(ctx, chances.shape, compute_type(chances.dtype), seed, lambda u: u)
    return ctx.elementwise(lambda u, p: scalar.cast(scalar.less(u, p), result), fractions, chances, dtype=result)


@operator("Multinomial", since=7, types=FLOATS)
def multinomial(
    ctx: Context, logits: Tensor, *, dtype: int = _INT32, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    ctx.require_equal(logits.rank, 2, "the input has rank {} instead of {}")
    rows, classes = logits.shape
    ctx.require(dims.less(0, classes), "there are no classes")
    # As in ONNX Runtime, a class whose logit is not finite is never drawn.
    logits = ctx.elementwise(lambda x: scalar.where(scalar.less(x, math.inf), x, -math.inf), logits)
    peaks = reduce_over(ctx, Reducer.MAXIMUM, logits, [1], keepdims=True)

    def weight(index: Index) -> Expression:
        return scalar.cast(
            scalar.call(functions.EXP, scalar.subtract(read(logits, index), read(peaks, index))), FLOAT64
        )

    totals = prefix(Reducer.SUM, logits.shape, 1, weight)
    fractions = _drawn(ctx, (rows, *_sizes(ctx, [sample_size])), FLOAT64, seed, lambda u: u)

    def exceeds(index: Index, at: Dim) -> Expression:
        wanted = scalar.multiply(read(fractions, index), read(totals, (index[0], classes - 1)))
        return scalar.less(wanted, read(totals, (index[0], at)))

    found = search(fractions.shape, classes, exceeds, lambda index: (scalar.integer(0), scalar.integer(classes - 1)))
    return ctx.elementwise(lambda chosen: scalar.cast(chosen, DTYPES[dtype]), found, dtype=DTYPES[dtype])


@operator("Dropout", since=7, types=FLOATS)
def dropout_at_inference(ctx: Context, x: Tensor, *, ratio: float = 0.5) -> Sequence[Tensor]:
    dtype = BOOL if ctx.node.opset >= 10 else x.dtype
    return x, compute(x.shape, dtype, lambda index: scalar.constant(1, dtype))


@operator("Dropout", since=12, types=FLOATS)
def dropout(
    ctx: Context,
    x: Tensor,
    ratio: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int | None = None,
) -> Sequence[Tensor]:
    training = scalar.FALSE if training_mode is None else read(ctx.scalar(training_mode, "training_mode"), ())
    if training is scalar.FALSE:
        return dropout_at_inference(ctx, x)
    real = compute_type(x.dtype)
    given = scalar.constant(0.5, real) if ratio is None else scalar.cast(read(ctx.scalar(ratio, "ratio"), ()), real)
    dropped = scalar.where(training, given, 0)
    kept = ctx.elementwise(
        lambda u: scalar.at_least(u, dropped), _drawn(ctx, x.shape, real, seed, lambda u: u), dtype=BOOL
    )
    return ctx.elementwise(
        lambda v, k: scalar.where(k, scalar.divide(v, scalar.subtract(1, dropped)), 0), x, kept
    ), kept
