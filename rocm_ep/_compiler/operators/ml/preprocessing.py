"""Operators that rescale, fill in and rearrange features."""

import math
from collections.abc import Sequence

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.ml.features import FEATURE_TYPES, ML, feature_rows, flattened_features, table
from rocm_ep._compiler.operators.slicing import joined
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, flatten
from rocm_ep._compiler.symbolic.polynomial import Dim

_LOWEST = float(np.finfo(FLOAT32).min)


def _feature_count(ctx: Context, x: Tensor) -> Dim:
    ctx.require(x.rank > 0, "the input is a scalar")
    return x.shape[min(x.rank - 1, 1)]


def _for_feature(values: Tensor, x: Tensor, index: Index) -> Expression:
    """Beyond two axes, ONNX Runtime repeats the values along the flattened input."""
    return read(values, (index[-1] if x.rank <= 2 else dims.mod(flatten(index, x.shape), values.size),))


@operator("Scaler", domain=ML, types=FEATURE_TYPES)
def scaler(ctx: Context, x: Tensor, *, offset: Sequence[float] = (), scale: Sequence[float] = ()) -> Tensor:
    features = _feature_count(ctx, x)
    real: DType = FLOAT64 if x.dtype == FLOAT64 else FLOAT32
    offsets, scales = table(offset or [0], real), table(scale or [1], real)
    for values in (offsets, scales):
        if values.size != 1:
            ctx.require_equal(features, values.size, "the input has {} features instead of {}")

    def element(index: Index) -> Expression:
        centred = scalar.subtract(scalar.cast(read(x, index), real), _for_feature(offsets, x, index))
        return scalar.cast(scalar.multiply(centred, _for_feature(scales, x, index)), FLOAT32)

    return compute(x.shape, FLOAT32, element)


@operator("Normalizer", domain=ML, types=FEATURE_TYPES, declines=only("norm", "MAX", "L1", "L2"))
def normalizer(ctx: Context, x: Tensor, *, norm: str = "MAX") -> Tensor:
    rows = feature_rows(ctx, x)

    def term(row: Index, column: Index) -> Expression:
        value = read(rows, (*row, *column))
        if norm == "MAX":  # of the values themselves, whatever their sign, and apart from NaN
            return scalar.where(scalar.less(_LOWEST, value), value, _LOWEST)
        return scalar.call(functions.ABSOLUTE, value) if norm == "L1" else scalar.multiply(value, value)

    totals = reduce(Reducer.MAXIMUM if norm == "MAX" else Reducer.SUM, rows.shape[:1], rows.shape[1:], term)

    def element(index: Index) -> Expression:
        value, total = read(rows, index), read(totals, index[:1])
        divisor = scalar.call(functions.SQRT, total) if norm == "L2" else total
        return scalar.where(scalar.equal(total, 0), value, scalar.divide(value, divisor))

    return reshaped(compute(rows.shape, FLOAT32, element), x.shape)


@operator("Binarizer", domain=ML, types=FEATURE_TYPES)
def binarizer(ctx: Context, x: Tensor, *, threshold: float = 0.0) -> Tensor:
    real = x.dtype if x.dtype in FLOATS else FLOAT64
    return ctx.elementwise(lambda value: scalar.cast(scalar.less(threshold, scalar.cast(value, real)), x.dtype), x)


@operator("Imputer", domain=ML, types=FEATURE_TYPES)
def imputer(
    ctx: Context,
    x: Tensor,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    is_real = x.dtype in FLOATS
    given = imputed_value_floats if is_real else imputed_value_int64s
    ctx.require(len(given) > 0, f"it has no imputed values for {x.dtype}")
    values, has_each = table(given, x.dtype), dims.equal(_feature_count(ctx, x), len(given))

    def element(index: Index) -> Expression:
        value = read(x, index)
        if not is_real:
            is_missing = scalar.equal(scalar.cast(value, INT64), replaced_value_int64)
        elif math.isnan(replaced_value_float):
            is_missing = scalar.logical_not(scalar.equal(value, value))
        else:
            is_missing = scalar.equal(value, replaced_value_float)
        # Where the values are not one for each feature, the first serves all.
        place = dims.mod(index[-1] if x.rank <= 2 else flatten(index, x.shape), len(given))
        return scalar.where(is_missing, read(values, (place * has_each,)), value)

    return compute(x.shape, x.dtype, element)


@operator("ArrayFeatureExtractor", domain=ML, types=FEATURE_TYPES)
def array_feature_extractor(ctx: Context, x: Tensor, indices: Tensor) -> Tensor:
    ctx.require(x.rank > 0, "the input is a scalar")
    rows, chosen = reshaped(x, (1, x.size)) if x.rank == 1 else x, reshaped(indices, (indices.size,))

    def element(index: Index) -> Expression:
        column, is_valid = ctx.checked_position(read(chosen, index[-1:]), x.shape[-1], "an index is out of range")
        return read(rows, (*index[:-1], column), is_valid)

    return compute((*rows.shape[:-1], chosen.size), x.dtype, element)


@operator("FeatureVectorizer", domain=ML, types=FEATURE_TYPES)
def feature_vectorizer(ctx: Context, *inputs: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    ctx.require_equal(len(inputdimensions), len(inputs), "it has {} inputdimensions for {} inputs")
    matrices = [flattened_features(ctx, x) for x in inputs]

    def fitted(rows: Tensor, width: int) -> Tensor:
        """Cut short, or filled with zeros."""
        samples = ctx.require_equal(rows.shape[0], matrices[0].shape[0], "the inputs have {} and {} samples")
        shape = (samples, ctx.extent(width, "inputdimensions has {}"))
        return compute(shape, FLOAT32, lambda index: read(rows, index, scalar.inside(index[1], rows.shape[1])))

    return joined(ctx, list(map(fitted, matrices, inputdimensions)), 1)
