"""Operators that look numbers up in a table."""

from collections.abc import Callable, Sequence

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.ml.features import FEATURE_TYPES, ML, no_strings
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, from_array
from rocm_ep._compiler.primitives.dtypes import FLOAT32, FLOATS, INT16, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import search
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._graph.model import Array


def _looking_up(x: Tensor, keys: Array, values: Array, default: Expression) -> Callable[[Index], Expression]:
    """Gives the value for each element of `x`. NaN is a key like any other, and of equal keys the first counts."""
    if not keys.size:
        return lambda index: default
    distinct, firsts = np.unique(keys, return_index=True)
    ordered, results = from_array(distinct), from_array(values[firsts])

    def key(index: Index) -> Expression:
        return scalar.cast(read(x, index), ordered.dtype)

    places = search(
        x.shape, ordered.size, lambda index, at: scalar.logical_not(scalar.is_below(read(ordered, (at,)), key(index)))
    )

    def value(index: Index) -> Expression:
        place = scalar.clamped_lookup(read(places, index), ordered.size)
        nearest = read(ordered, (place,))
        differs = scalar.any_of([scalar.is_below(nearest, key(index)), scalar.is_below(key(index), nearest)])
        return scalar.where(differs, default, read(results, (place,)))

    return value


@operator("OneHotEncoder", domain=ML, types=FEATURE_TYPES, declines=no_strings)
def one_hot_encoder(
    ctx: Context, x: Tensor, *, cats_int64s: Sequence[int] = (), cats_strings: Sequence[str] = (), zeros: int = 1
) -> Tensor:
    count = len(cats_int64s)
    ctx.require(count > 0, "it has no categories")
    # Of equal categories, the last counts.
    find = _looking_up(x, np.array(cats_int64s[::-1], INT64), np.arange(count, dtype=INT64)[::-1], scalar.integer(-1))

    def column_of(index: Index) -> Expression:
        if x.dtype not in FLOATS:
            return find(index)
        # NaN, which marks a missing value, has no integer to be looked up by. Nor has a number that is too large.
        is_integer = scalar.less(scalar.call(functions.ABSOLUTE, read(x, index)), 2.0**63)
        return scalar.where(is_integer, find(index), -1)

    columns = compute(x.shape, INT64, column_of)

    def element(index: Index) -> Expression:
        column = read(columns, index[:-1])
        is_allowed = scalar.TRUE if zeros else ctx.checked(scalar.at_least(column, 0), "a category is unknown")
        return scalar.cast(scalar.all_of([is_allowed, scalar.equal(column, scalar.integer(index[-1]))]), FLOAT32)

    return compute((*x.shape, count), FLOAT32, element)


@operator("LabelEncoder", domain=ML, since=2, types=FEATURE_TYPES | {INT16}, declines=no_strings)
def label_encoder(
    ctx: Context,
    x: Tensor,
    *,
    keys_floats: Sequence[float] = (),
    keys_int64s: Sequence[int] = (),
    keys_strings: Sequence[str] = (),
    keys_tensor: Array | None = None,
    values_floats: Sequence[float] = (),
    values_int64s: Sequence[int] = (),
    values_strings: Sequence[str] = (),
    values_tensor: Array | None = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "",
    default_tensor: Array | None = None,
) -> Tensor:
    keys, values = _given(keys_tensor, keys_floats, keys_int64s), _given(values_tensor, values_floats, values_int64s)
    ctx.require_equal(keys.size, values.size, "it has {} keys and {} values")
    ctx.require(keys.dtype == x.dtype, f"the keys are {keys.dtype}, and the input is {x.dtype}")
    if ctx.node.opset < 4:  # ONNX Runtime matches NaN only from then on
        keys, values = keys[~np.isnan(keys)], values[~np.isnan(keys)]
    # These two attributes serve only values of their own type.
    default = {FLOAT32: default_float, INT64: default_int64}.get(values.dtype, -0.0 if values.dtype in FLOATS else -1)
    if default_tensor is not None:
        ctx.require_equal(default_tensor.size, 1, "default_tensor has {} elements instead of {}")
        default = default_tensor.item()
    return compute(x.shape, values.dtype, _looking_up(x, keys, values, scalar.constant(default, values.dtype)))


def _given(tensor: Array | None, floats: Sequence[float], integers: Sequence[int]) -> Array:
    if tensor is not None:
        return tensor.reshape(-1)
    return np.array(floats, FLOAT32) if floats else np.array(integers, INT64)
