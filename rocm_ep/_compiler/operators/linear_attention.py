"""Linear attention: the recurrent layers of hybrid language models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rocm_ep._base.errors import DeclinedError
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.reductions import square
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, transposed
from rocm_ep._compiler.primitives.dtypes import FLOAT32, HALVES, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.linear_recurrence import DEEPEST_STATE, LinearRecurrence
from rocm_ep._compiler.primitives.reduce import gain_for, reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim

TYPES = frozenset({FLOAT32, *HALVES})
# Whether each has a decay, and whether it has a rate.
_RULES = {"gated_delta": (True, True), "gated": (True, False), "delta": (False, True), "linear": (False, False)}
_L2_EPSILON = 1e-12


@dataclass(frozen=True)
class LinearLayer:
    """Each tensor has the axes sequence, token, head and feature. A decay or a rate may have one head or feature."""

    query: Tensor
    key: Tensor
    value: Tensor
    decay: Tensor | None  # its logarithm
    rate: Tensor | None
    scale: float
    normalises: bool = False  # the query and the key

    def run(
        self, ctx: Context, state: Tensor | None, dtype: DType, *, is_value_major: bool = False, kept: Dim | None = None
    ) -> Sequence[Tensor]:
        """As LinearRecurrence's outputs. `dtype` is the state's."""
        sequences, tokens, heads, columns = self.value.shape
        depth = ctx.static(self.query.shape[3], "the size of a head")
        if not 0 < depth <= DEEPEST_STATE:
            raise DeclinedError(f"heads of {depth} keys are not supported, only 1 to {DEEPEST_STATE}")
        for operand, what in ((self.query, "the query"), (self.key, "the key")):
            ctx.require_shape(operand, (sequences, tokens, None, depth), what)
        readers = max(ctx.static(dims.floor_div(self.query.shape[2], heads), "the number of heads"), 1)
        matrices = (sequences, heads, *((columns, depth) if is_value_major else (depth, columns)))
        ctx.require_shape(state, matrices, "the state")

        loop = new_variables((sequences, tokens, heads, readers, depth, columns))
        s, t, h, r, d, c = index_of(loop)

        def shared(x: Tensor, head: Dim, count: Dim, what: str) -> Expression:
            """One of its heads serves a run of `count`'s."""
            ctx.require(dims.equal(dims.mod(count, x.shape[2]), 0), what + " has {} heads, for {}", x.shape[2], count)
            at = (s, t, dims.floor_div(head, dims.floor_div(count, x.shape[2])))
            return (
                scalar.multiply(read(x, (*at, d)), read(_inverse_length(x), at))
                if self.normalises
                else read(x, (*at, d))
            )

        def gate(x: Tensor, features: Dim) -> Expression:
            ctx.require_broadcast(x.shape, full := (sequences, tokens, heads, features))
            return ctx.read_broadcast(x, full, (s, t, h, d if features != 1 else 0))

        factor = self.decay and widened(self.decay, lambda i, x: scalar.call(functions.EXP, x))
        recurrence = LinearRecurrence(
            (),
            sequence=loop[0],
            token=loop[1],
            head=loop[2],
            reader=loop[3],
            depth=loop[4],
            column=loop[5],
            first=read(state, (s, h, c, d) if is_value_major else (s, h, d, c))
            if state
            else scalar.constant(0, FLOAT32),
            query=scalar.multiply(
                shared(self.query, h * readers + r, heads * readers, "the query"), self.scale or depth**-0.5
            ),
            key=shared(self.key, h, heads, "the key"),
            value=read(self.value, (s, t, h, c)),
            decay=gate(factor, depth) if factor else scalar.constant(1, FLOAT32),
            rate=gate(self.rate, 1) if self.rate else None,
            is_value_major=is_value_major,
        )
        output = ((sequences, tokens, heads, readers, columns), self.query.dtype)
        return recurrence.produce([output, (matrices, dtype), *([] if kept is None else [((kept, *matrices), dtype)])])


def widened(x: Tensor, function: Callable[[Index, Expression], Expression]) -> Tensor:
    return compute(x.shape, FLOAT32, lambda index: function(index, read(x, index)))


def _inverse_length(x: Tensor) -> Tensor:
    squares = reduce(Reducer.SUM, x.shape[:3], x.shape[3:], lambda i, j: square(read(x, (*i, *j))))
    return widened(squares, lambda i, total: gain_for(total, _L2_EPSILON))


def gates_for(
    ctx: Context, rule: str, decay: Tensor | None, beta: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    ctx.require(rule in _RULES, "update_rule must be linear, gated, delta or gated_delta")
    has_decay, has_rate = _RULES[rule]
    return ctx.given(decay, "decay") if has_decay else None, ctx.given(beta, "beta") if has_rate else None


def by_head(ctx: Context, x: Tensor, heads: Dim, what: str) -> Tensor:
    """From (sequence, token, head * feature)."""
    ctx.require_equal(x.rank, 3, what + " has rank {} instead of {}")
    ctx.require(dims.at_least(heads, 1), what + " is to be split into {} heads", heads)
    width = ctx.checks.simplest(x.shape[2])
    ctx.require(dims.equal(dims.mod(width, heads), 0), what + " has {} features, for {} heads", width, heads)
    return reshaped(x, (*x.shape[:2], heads, dims.floor_div(width, heads)))


def packed_layer(
    ctx: Context,
    inputs: Sequence[Tensor],
    decay: Tensor | None,
    beta: Tensor | None,
    *,
    query_heads: int,
    value_heads: int,
    rule: str,
    scale: float,
) -> LinearLayer:
    """From a query, a key and a value whose heads lie along their last axis."""
    query, key, value = inputs
    decay, beta = gates_for(ctx, rule, decay, beta)
    query = by_head(ctx, query, query_heads, "the query")
    ctx.require(dims.at_least(query.shape[3], 1), "the query has no features")
    return LinearLayer(
        query,
        by_head(ctx, key, dims.floor_div(ctx.checks.simplest(key.shape[-1]), query.shape[3]), "the key"),
        by_head(ctx, value, value_heads, "the value"),
        decay and by_head(ctx, decay, value_heads, "decay"),
        beta and by_head(ctx, beta, beta.shape[-1], "beta"),
        scale,
    )


def packed_output(y: Tensor) -> Tensor:
    return reshaped(y, (*y.shape[:2], y.shape[2] * y.shape[3] * y.shape[4]))


@operator("LinearAttention", since=27, types=TYPES)
def linear_attention(
    ctx: Context,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,  # only a hint
) -> Sequence[Tensor]:
    heads = v_num_heads or kv_num_heads
    layer = packed_layer(
        ctx, (query, key, value), decay, beta, query_heads=q_num_heads, value_heads=heads, rule=update_rule, scale=scale
    )
    ctx.require_equal(layer.key.shape[2], kv_num_heads, "the key has {} heads, where kv_num_heads is {}")
    y, last, *history = layer.run(ctx, past, (past or query).dtype, kept=query.shape[1] if ctx.wants(2) else None)
    return packed_output(y), last, *(transposed(states, (1, 0, 2, 3, 4)) for states in history)
