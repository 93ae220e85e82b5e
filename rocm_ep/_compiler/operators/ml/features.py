"""What the operators of ai.onnx.ml share: tables from attributes, and matrices of features."""

from collections.abc import Sequence

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.matmul import matmul
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, from_array, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.polynomial import product
from rocm_ep._graph.model import Array, Node

ML = "ai.onnx.ml"
FEATURE_TYPES = frozenset({FLOAT32, FLOAT64, INT32, INT64})


def no_strings(node: Node) -> str | None:
    """For `declines`."""
    has_strings = any(name.endswith("_strings") and value for name, value in node.attributes.items())
    return "strings are not supported" if has_strings else None


def table(values: Sequence[float], dtype: DType = FLOAT32) -> Tensor:
    return from_array(np.array(values, dtype))


def as_floats(x: Tensor) -> Tensor:
    return x if x.dtype == FLOAT32 else compute(x.shape, FLOAT32, lambda index: scalar.cast(read(x, index), FLOAT32))


def flattened_features(ctx: Context, x: Tensor) -> Tensor:
    """A float32 row for each sample. A vector is one sample."""
    ctx.require(x.rank > 0, "the input is a scalar")
    return as_floats(reshaped(x, (1, x.size) if x.rank == 1 else (x.shape[0], product(x.shape[1:]))))


def feature_rows(ctx: Context, x: Tensor) -> Tensor:
    """Likewise, for an operator that takes only a vector or a matrix."""
    ctx.require(x.rank <= 2, "the input has {} axes instead of 1 or 2", x.rank)
    return flattened_features(ctx, x)


def weight_rows(ctx: Context, values: Sequence[float], count: int, what: str) -> Array:
    ctx.require(count > 0 and len(values) % count == 0, what + " has {} values for {} rows", len(values), count)
    return np.array(values, FLOAT32).reshape(count, len(values) // count)


def dot_products(ctx: Context, rows: Tensor, weights: Array) -> Tensor:
    """Of each sample with each row of the weights."""
    ctx.require_equal(rows.shape[1], weights.shape[1], "the input has {} features instead of {}")
    return matmul(ctx, rows, from_array(np.ascontiguousarray(weights.T)))
