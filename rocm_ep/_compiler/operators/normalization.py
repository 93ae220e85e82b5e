"""The normalisations."""

import functools
from collections.abc import Sequence

import numpy as np

from rocm_ep._compiler.operators.cast import converted
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import INTERNAL, only, operator
from rocm_ep._compiler.operators.planes import unmerged
from rocm_ep._compiler.operators.reductions import mean_over, reduce_over, square
from rocm_ep._compiler.operators.unary import absolute
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, from_array, reshaped, retyped
from rocm_ep._compiler.primitives.dtypes import FLOATS, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import gain_for, normalize, reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._graph.value_types import DTYPES


@operator("Standardize", domain=INTERNAL, types=FLOATS)
def standardize(ctx: Context, x: Tensor, *, axes: Sequence[int], epsilon: float, centred: int = 1) -> Tensor:
    normalizer = Normalizer.STANDARDIZE if centred else Normalizer.ROOT_MEAN_SQUARE
    distinct = dict.fromkeys(ctx.axis(axis, x.rank) for axis in axes)  # they are ReduceMean's, which may repeat
    if centred and (first := x.rank - len(distinct)) == min(distinct) and (split := unmerged(x, first)) is not x:
        return reshaped(_standardized_from(split, first, epsilon), x.shape)
    return normalize(x, tuple(distinct), normalizer, epsilon)


def _standardized_from(x: Tensor, first_axis: int, epsilon: float) -> Tensor:
    return normalize(x, range(first_axis, x.rank), Normalizer.STANDARDIZE, epsilon)


def scaled_and_shifted(ctx: Context, x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    for operand in (scale,) if bias is None else (scale, bias):
        ctx.require_broadcast(operand.shape, x.shape)

    def element(index: Index) -> Expression:
        value = read(x, index)
        scaled = scalar.multiply(value, scalar.cast(ctx.read_broadcast(scale, x.shape, index), value.dtype))
        return (
            scaled
            if bias is None
            else scalar.add(scaled, scalar.cast(ctx.read_broadcast(bias, x.shape, index), value.dtype))
        )

    return compute(x.shape, x.dtype, element)


def moments(ctx: Context, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance, never as short floats, with the axes kept."""
    wide = retyped(x, compute_type(x.dtype))
    mean = mean_over(ctx, wide, axes, keepdims=True)
    squares = ctx.elementwise(lambda value, centre: square(scalar.subtract(value, centre)), wide, mean)
    return mean, mean_over(ctx, squares, axes, keepdims=True)


def _inverse_deviation(ctx: Context, variance: Tensor, epsilon: float) -> Tensor:
    return ctx.elementwise(lambda v: gain_for(v, epsilon), variance)


@operator("LayerNormalization", since=17, types=FLOATS)
def layer_normalization(
    ctx: Context,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Sequence[Tensor]:
    axes = range(ctx.axis(axis, x.rank), x.rank)
    y = scaled_and_shifted(ctx, normalize(x, axes, Normalizer.STANDARDIZE, epsilon), scale, bias)
    if not (ctx.wants(1) or ctx.wants(2)):
        return [y]
    mean, variance = moments(ctx, x, axes)
    return [y, *(converted(ctx, t, DTYPES[stash_type]) for t in (mean, _inverse_deviation(ctx, variance, epsilon)))]


@operator("LayerNormalization", types=FLOATS)
def layer_normalization_before_onnx(
    ctx: Context,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Sequence[Tensor]:
    """ONNX Runtime's own, whose result has the scale's type."""
    wide = x if x.dtype == scale.dtype else retyped(x, compute_type(x.dtype))
    y, *statistics = layer_normalization(ctx, wide, scale, bias, axis=axis, epsilon=epsilon, stash_type=stash_type)
    return [converted(ctx, y, scale.dtype), *statistics]


@operator("RMSNormalization", since=23, types=FLOATS)
def rms_normalization(
    ctx: Context, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    normalized = normalize(x, range(ctx.axis(axis, x.rank), x.rank), Normalizer.ROOT_MEAN_SQUARE, epsilon)
    return converted(ctx, scaled_and_shifted(ctx, normalized, scale, None), scale.dtype)


def per_channel(ctx: Context, x: Tensor, *parameters: Tensor) -> list[Tensor]:
    """Vectors with an element for each channel, shaped to broadcast against `x`."""
    channels = x.shape[1] if x.rank > 1 else 1
    for parameter in parameters:
        ctx.require_equal(parameter.rank, 1, "a parameter has rank {} instead of {}")
        ctx.require_equal(parameter.shape[0], channels, "a parameter has {} channels, and the input {}")
    return [reshaped(parameter, [channels] + [1] * (x.rank - 2)) for parameter in parameters]


@operator("InstanceNormalization", since=6, types=FLOATS)
def instance_normalization(ctx: Context, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    ctx.require(x.rank >= 2, "the input has rank {}, and no channels", x.rank)
    y = _standardized_from(unmerged(x, 2), 2, epsilon)
    parameters = per_channel(ctx, y, scale, bias)
    # In an exported GroupNorm these change nothing, and the real ones follow.
    is_idle = all((known := ctx.constant(t)) is not None and (known == n).all() for t, n in ((scale, 1), (bias, 0)))
    return reshaped(y if is_idle else scaled_and_shifted(ctx, y, *parameters), x.shape)


@operator("GroupNormalization", since=18, types=FLOATS)
def group_normalization(
    ctx: Context, x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    ctx.require(x.rank >= 2, "the input has rank {}, and no channels", x.rank)
    ctx.require(num_groups > 0, "num_groups is {}", num_groups)
    ctx.require(dims.equal(dims.mod(x.shape[1], num_groups), 0), "{} channels do not divide into groups", x.shape[1])
    grouped = reshaped(x, (x.shape[0], num_groups, dims.floor_div(x.shape[1], num_groups), *x.shape[2:]))
    y = _standardized_from(grouped, 2, epsilon)
    if ctx.node.opset < 21 and not ctx.node.domain:  # the parameters were for each group
        return reshaped(scaled_and_shifted(ctx, y, *per_channel(ctx, y, scale, bias)), x.shape)
    return scaled_and_shifted(ctx, reshaped(y, x.shape), *per_channel(ctx, x, scale, bias))


@operator("BatchNormalization", since=7, types=FLOATS)
def batch_normalization(
    ctx: Context,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Sequence[Tensor]:
    real, statistics = compute_type(x.dtype), []
    given = (mean, variance)
    if spatial:
        scale, bias, mean, variance = per_channel(ctx, x, scale, bias, mean, variance)
    if training_mode or any(ctx.node.outputs[1:]):
        mean, variance = moments(ctx, x, [axis for axis in range(x.rank) if axis == 0 or (spatial and axis > 1)])
        for old, new in zip(given, (mean, variance), strict=True):
            ctx.require_equal(old.size, new.size, "a parameter has {} elements instead of {}")
            statistics.append(ctx.elementwise(functools.partial(_blend, momentum), old, reshaped(new, old.shape)))
        # Before opset 14. What ONNX calls the saved variance is the inverse deviation in ONNX Runtime.
        for old, new in zip(given, (mean, _inverse_deviation(ctx, variance, epsilon)), strict=True):
            statistics.append(converted(ctx, reshaped(new, old.shape), old.dtype))

    def gain(scale: Expression, variance: Expression) -> Expression:
        deviation = scalar.call(functions.SQRT, scalar.add(scalar.cast(variance, real), epsilon))
        return scalar.divide(scalar.cast(scale, real), deviation)

    centred = ctx.elementwise(lambda value, centre: scalar.subtract(value, scalar.cast(centre, real)), x, mean)
    return [scaled_and_shifted(ctx, centred, ctx.elementwise(gain, scale, variance, dtype=real), bias), *statistics]


def _blend(momentum: float, old: Expression, new: Expression) -> Expression:
    return scalar.add(scalar.multiply(old, momentum), scalar.multiply(scalar.cast(new, old.dtype), 1 - momentum))


@operator("MeanVarianceNormalization", types=FLOATS)
def mean_variance_normalization_of_images(
    ctx: Context, x: Tensor, *, across_channels: int = 0, normalize_variance: int = 1
) -> Tensor:
    axes = [axis for axis in range(min(x.rank, 4)) if axis != 1 or across_channels]
    if normalize_variance:
        return mean_variance_normalization(ctx, x, axes=axes)
    return ctx.elementwise(scalar.subtract, x, moments(ctx, x, axes)[0])


@operator("MeanVarianceNormalization", since=9, types=FLOATS)
def mean_variance_normalization(
    ctx: Context, x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    def element(value: Expression, mean: Expression, variance: Expression) -> Expression:
        return scalar.divide(scalar.subtract(value, mean), scalar.add(scalar.call(functions.SQRT, variance), epsilon))

    # ONNX Runtime ignores the axes that the input lacks, so that the default suits any rank.
    present = [axis for axis in axes or range(x.rank) if -x.rank <= axis < x.rank]
    return ctx.elementwise(element, x, *moments(ctx, x, present))


@operator("LpNormalization", types=FLOATS, declines=only("p", 1, 2))
def lp_normalization(ctx: Context, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    def element(value: Expression, total: Expression) -> Expression:
        norm = scalar.call(functions.SQRT, total) if p == 2 else total
        return scalar.where(scalar.equal(norm, 0), 0, scalar.divide(value, norm))

    sums = reduce_over(ctx, Reducer.SUM, x, [axis], keepdims=True, term=square if p == 2 else absolute)
    return ctx.elementwise(element, x, sums)


@operator("LRN", types=FLOATS)
def lrn(ctx: Context, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    ctx.require(x.rank >= 2, "the input has rank {}, and no channels", x.rank)
    ctx.require(size > 0, "size is {}", size)

    def neighbour(index: Index, tap: Index) -> Expression:
        channel = index[1] + tap[0] - (size - 1) // 2
        return square(read(x, replaced(index, 1, channel), scalar.inside(channel, x.shape[1])))

    def element(value: Expression, total: Expression) -> Expression:
        base = scalar.add(scalar.multiply(total, alpha / size), bias)
        return scalar.multiply(value, scalar.call(functions.POWER, base, -beta))

    return ctx.elementwise(element, x, reduce(Reducer.SUM, x.shape, [size], neighbour))


@operator("ImageScaler", types=FLOATS)
def image_scaler(ctx: Context, x: Tensor, *, bias: Sequence[float], scale: float = 1.0) -> Tensor:
    """ONNX has withdrawn it, and ONNX Runtime has kept it."""
    (shift,) = per_channel(ctx, x, from_array(np.array(bias, compute_type(x.dtype))))
    return ctx.elementwise(lambda value, addend: scalar.add(scalar.multiply(value, scale), addend), x, shift)


@operator("Scale", types=FLOATS)
def scale_by_attribute(ctx: Context, x: Tensor, *, scale: float = 1.0) -> Tensor:
    """Withdrawn and kept, like ImageScaler."""
    return ctx.elementwise(lambda value: scalar.multiply(value, scale), x)
