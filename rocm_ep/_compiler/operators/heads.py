"""What every attention operator shares. Heads are tensors of shape (batch, head, position, feature)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rocm_ep._compiler.operators.cast import converted
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.slicing import joined
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, stored, transposed
from rocm_ep._compiler.primitives.contract import contract
from rocm_ep._compiler.primitives.dtypes import FLOAT64, DType, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import normalize
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable

# A function of (batch, query head, query, key).
PerScore = Callable[[Index], Expression]


@dataclass(frozen=True)
class Attended:
    """The output, and the stages on the way, of shape (batch, query head, query, key). Unused ones cost nothing."""

    output: Tensor
    scaled: Tensor
    capped: Tensor
    masked: Tensor
    weights: Tensor


def split_heads(ctx: Context, x: Tensor, heads: Dim, what: str) -> Tensor:
    """From (batch, position, head * feature)."""
    ctx.require_equal(x.rank, 3, what + " has rank {} instead of {}")
    ctx.require(dims.at_least(heads, 1), what + " is to be split into {} heads", heads)
    width = ctx.checks.simplest(x.shape[2])
    ctx.require(dims.equal(dims.mod(width, heads), 0), what + " has {} features, for {} heads", width, heads)
    size = dims.floor_div(width, heads)
    shape = (x.shape[0], heads, x.shape[1], size)
    return compute(shape, x.dtype, lambda i: read(x, (i[0], i[2], i[1] * size + i[3])))


def merged_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return reshaped(transposed(x, (0, 2, 1, 3)), (batch, length, heads * size))


def appended(ctx: Context, past: Tensor | None, new: Tensor, what: str) -> Tensor:
    """A cache that grows by the new positions."""
    if past is None:
        return new
    ctx.require_shape(past, (new.shape[0], new.shape[1], None, new.shape[3]), what)
    return stored(joined(ctx, (past, new), 2))  # as its output is, so that attention can read that


def attend(
    ctx: Context,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    softcap: float = 0.0,
    bias: PerScore | None = None,
    visible: PerScore | None = None,
    is_filled: Callable[[Dim, Dim], Expression] | None = None,
    sink: Callable[[Dim], Expression] | None = None,
    double_softmax: bool = False,
) -> Attended:
    """softmax(cap(scale * q k^T) + bias) v over the `visible` keys, in primitives that fuse into one kernel.

    Query heads that share a key head are one more axis of queries, so that they share its tiles too. `sink` gives
    each head's score for one more key, whose value is zero. A query that sees no key gives NaN. `is_filled`
    says which of a sequence's rows of a cache are in use. The others must not be visible, and may hold NaN.
    """
    ctx.require_equal(q.rank, 4, "the queries have rank {} instead of {}")
    ctx.require_shape(k, (q.shape[0], None, None, q.shape[3]), "the keys")
    ctx.require_shape(v, (*k.shape[:3], None), "the values")
    batch, heads, queries, size = map(ctx.checks.simplest, q.shape)
    key_heads, keys = map(ctx.checks.simplest, k.shape[1:3])
    sharing = dims.floor_div(heads, key_heads)
    ctx.require(dims.equal(sharing * key_heads, heads), "{} query heads cannot share {} key heads", heads, key_heads)
    v = converted(ctx, v, q.dtype)
    real = FLOAT64 if double_softmax else compute_type(q.dtype)
    rows, slots = (batch, key_heads, sharing, queries), keys + (sink is not None)

    def place(i: Index) -> Index:
        # The sink must not take a bias or a mask past its end.
        return i[0], i[1] * sharing + i[2], i[3], i[4] if sink is None else dims.minimum(i[4], keys - 1)

    def read_key(x: Tensor, i: Index, key: Dim, feature: Dim, mask: Expression = scalar.TRUE) -> Expression:
        return read(x, (i[0], i[1], key, feature), scalar.all_of([scalar.condition(dims.less(key, keys)), mask]))

    loop, feature = new_variables((*rows, slots)), Variable(size)
    at = index_of(loop)
    query = read(q, (*place(at)[:3], feature.dim))
    product = contract(loop, (feature,), query, read_key(k, at, at[4], feature.dim), q.dtype)

    def scaled(i: Index) -> Expression:
        return scalar.multiply(scalar.cast(read(product, i), real), _default(size, real) if scale is None else scale)

    def capped(i: Index) -> Expression:
        if softcap <= 0:
            return scaled(i)
        return scalar.multiply(scalar.call(functions.TANH, scalar.multiply(scaled(i), 1 / softcap)), softcap)

    def masked(i: Index) -> Expression:
        score = capped(i) if bias is None else scalar.add(capped(i), scalar.cast(bias(place(i)), real))
        if visible is not None:
            score = scalar.where(visible(place(i)), score, -math.inf)
        if sink is None:
            return score
        return scalar.where(scalar.condition(dims.less(i[4], keys)), score, scalar.cast(sink(place(i)[1]), real))

    weights = converted(ctx, normalize(compute(product.shape, real, masked), [4], Normalizer.SOFTMAX), q.dtype)
    loop, key = new_variables((*rows, v.shape[3])), Variable(slots)
    at = index_of(loop)
    value = read_key(v, at, key.dim, at[4], scalar.TRUE if is_filled is None else is_filled(at[0], key.dim))
    output = contract(loop, (key,), read(weights, (*at[:4], key.dim)), value, q.dtype)

    def by_head(element: Callable[[Index], Expression], last: Dim = keys) -> Tensor:
        def regrouped(i: Index) -> Expression:
            value = element((i[0], dims.floor_div(i[1], sharing), dims.mod(i[1], sharing), *i[2:]))
            return scalar.cast(value, compute_type(q.dtype))

        return compute((batch, heads, queries, last), q.dtype, regrouped)

    stages = map(by_head, (scaled, capped, masked, lambda i: read(weights, i)))
    return Attended(by_head(lambda i: read(output, i), v.shape[3]), *stages)


def _default(size: Dim, real: DType) -> Expression:
    """The scale, where the node gives none."""
    return scalar.divide(1, scalar.call(functions.SQRT, scalar.cast(scalar.integer(size), real)))


def precedes(a: Dim | Expression, b: Dim | Expression) -> Expression:
    """a < b, for positions. Where neither comes from data it is a condition on the index, which needs no load."""
    left, right = (x if isinstance(x, Expression) else scalar.integer(x) for x in (a, b))
    known_left, known_right = scalar.as_dim(left), scalar.as_dim(right)
    if known_left is None or known_right is None:
        return scalar.less(left, right)
    return scalar.condition(dims.less(known_left, known_right))
