"""Linear attention and gated delta networks: the recurrent layers of hybrid language models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rocm_ep._base.errors import DeclinedError
from rocm_ep._compiler.operators.activations import sigmoid, softplus
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.state_window import newest, windowed
from rocm_ep._compiler.operators.reductions import square
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOAT32, HALVES, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.linear_recurrence import DEEPEST_STATE, LinearRecurrence
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Node

_TYPES = frozenset({FLOAT32, *HALVES})
# Whether each has a decay, and whether it has a rate.
_RULES = {"gated_delta": (True, True), "gated": (True, False), "delta": (False, True), "linear": (False, False)}
_L2_EPSILON = 1e-12


@dataclass(frozen=True)
class _Layer:
    """Each tensor has the axes sequence, token, head and feature. A decay or a rate may have one head or feature."""

    query: Tensor
    key: Tensor
    value: Tensor
    decay: Tensor | None  # its logarithm
    rate: Tensor | None
    scale: float
    normalises: bool = False  # the query and the key

    def run(
        self, ctx: Context, state: Tensor | None, dtype: DType, *, is_value_major: bool = False, kept: int = 0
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

        factor = self.decay and _widened(self.decay, lambda i, x: scalar.call(functions.EXP, x))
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
        return recurrence.produce([output, (matrices, dtype), *[((kept, *matrices), dtype)] * (kept > 0)])


def _widened(x: Tensor, function: Callable[[Index, Expression], Expression]) -> Tensor:
    return compute(x.shape, FLOAT32, lambda index: function(index, read(x, index)))


def _inverse_length(x: Tensor) -> Tensor:
    squares = reduce(Reducer.SUM, x.shape[:3], x.shape[3:], lambda i, j: square(read(x, (*i, *j))))
    return _widened(
        squares, lambda i, total: scalar.divide(1, scalar.call(functions.SQRT, scalar.add(total, _L2_EPSILON)))
    )


def _gates(ctx: Context, rule: str, decay: Tensor | None, beta: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    ctx.require(rule in _RULES, "update_rule must be linear, gated, delta or gated_delta")
    has_decay, has_rate = _RULES[rule]
    return ctx.given(decay, "decay") if has_decay else None, ctx.given(beta, "beta") if has_rate else None


def _by_head(ctx: Context, x: Tensor, heads: Dim, what: str) -> Tensor:
    """From (sequence, token, head * feature)."""
    ctx.require_equal(x.rank, 3, what + " has rank {} instead of {}")
    ctx.require(dims.at_least(heads, 1), what + " is to be split into {} heads", heads)
    width = ctx.checks.simplest(x.shape[2])
    ctx.require(dims.equal(dims.mod(width, heads), 0), what + " has {} features, for {} heads", width, heads)
    return reshaped(x, (*x.shape[:2], heads, dims.floor_div(width, heads)))


@operator("LinearAttention", domain=MICROSOFT, types=_TYPES)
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
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    state_window: int = 0,
    chunk_size: int = 64,  # only a hint
) -> Sequence[Tensor]:
    decay, beta = _gates(ctx, update_rule, decay, beta)
    query = _by_head(ctx, query, q_num_heads, "the query")
    ctx.require(dims.at_least(query.shape[3], 1), "the query has no features")
    layer = _Layer(
        query,
        _by_head(ctx, key, dims.floor_div(ctx.checks.simplest(key.shape[-1]), query.shape[3]), "the key"),
        _by_head(ctx, value, kv_num_heads, "the value"),
        decay and _by_head(ctx, decay, kv_num_heads, "decay"),
        beta and _by_head(ctx, beta, beta.shape[-1], "beta"),
        scale,
    )
    past = newest(ctx, past, state_window)
    y, last, *history = layer.run(ctx, past, (past or query).dtype, kept=state_window * (state_window > 1))

    def after(count: Dim, index: Index, exists: Expression) -> Expression:
        is_last = scalar.condition(dims.equal(count, y.shape[1]))
        slot = count - y.shape[1] + state_window - 1
        earlier = read(history[0], (slot, *index), scalar.all_of([exists, scalar.logical_not(is_last)]))
        return scalar.where(is_last, read(last, index, exists), earlier)

    present = windowed(last, state_window, y.shape[1], after)
    return reshaped(y, (*y.shape[:2], y.shape[2] * y.shape[3] * y.shape[4])), present


def _needs_the_engine(node: Node) -> str | None:
    if any(node.inputs[3:4]):
        return "sequences that are packed by cu_seqlens are not supported"
    return only("state_update_capacity", 0)(node)


@operator("GatedDeltaNet", domain=MICROSOFT, types=_TYPES, declines=_needs_the_engine)
def gated_delta_net(
    ctx: Context,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    cumulative_lengths: None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    state: Tensor | None = None,
    a_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    *,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    qk_l2_norm: int = 0,
    gate_activation: str = "none",
    gate_lower_bound: float = -5.0,
    beta_activation: str = "none",
    state_update_capacity: int = 0,
    chunk_size: int = 64,  # only a hint
) -> Sequence[Tensor]:
    decay, beta = _gates(ctx, update_rule, decay, beta)
    token_axes = query.rank - (1 if key is None else 2)
    ctx.require(token_axes in (1, 2), "the query has rank {}", query.rank)
    ctx.require(state is None or state.rank == 4, "initial_state must have rank 4")
    tokens = given_tokens = query.shape[:token_axes]
    if token_axes == 1:
        sequences = ctx.given(state, "initial_state").shape[0]
        length = dims.floor_div(tokens[0], dims.maximum(sequences, 1))
        ctx.require_equal(sequences * length, tokens[0], "the sequences share out {} of {} tokens")
        tokens = (sequences, length)

    def by_token(x: Tensor, what: str, *ranks: int) -> Tensor:
        ctx.require(x.rank - token_axes in ranks, what + " has rank {}", x.rank)
        rest = x.shape[token_axes:]
        ctx.require_shape(x, (*given_tokens, *rest), what)
        return reshaped(x, (*tokens, *rest, 1)[:4])

    if key is None:
        query, key, value = _unpacked(ctx, by_token(query, "the query", 1), ctx.given(state, "initial_state"))
    else:
        named = (query, "the query"), (key, "the key"), (ctx.given(value, "the value"), "the value")
        query, key, value = (by_token(x, what, 2) for x, what in named)
    ctx.require_equal(query.shape[2], key.shape[2], "the query has {} heads, and the key {}")
    if decay is not None:
        decay = _activated(ctx, by_token(decay, "decay", 1, 2), a_log, dt_bias, gate_activation, gate_lower_bound)
    if beta is not None:
        ctx.require(beta_activation in ("none", "sigmoid"), "beta_activation must be none or sigmoid")
        beta = by_token(beta, "beta", 1)
        beta = beta if beta_activation == "none" else _widened(beta, lambda i, x: sigmoid(x))
    layer = _Layer(query, key, value, decay, beta, scale, normalises=bool(qk_l2_norm))
    y, last = layer.run(ctx, state, FLOAT32, is_value_major=True)
    return reshaped(y, (*given_tokens, *value.shape[2:])), last


def _unpacked(ctx: Context, packed: Tensor, state: Tensor) -> Sequence[Tensor]:
    _, heads, columns, depth = map(ctx.checks.simplest, state.shape)
    width = ctx.checks.simplest(packed.shape[2])
    key_heads = dims.floor_div(width - heads * columns, dims.maximum(2 * depth, 1))
    fits = dims.all_of([dims.at_least(key_heads, 1), dims.equal(2 * key_heads * depth + heads * columns, width)])
    ctx.require(fits, "a packed query of {} features does not suit initial_state", width)

    def part(start: Dim, count: Dim, size: Dim) -> Tensor:
        shape = (*packed.shape[:2], count, size)
        return compute(shape, packed.dtype, lambda i: read(packed, (*i[:2], start + i[2] * size + i[3], 0)))

    keys = key_heads * depth
    return part(0, key_heads, depth), part(keys, key_heads, depth), part(2 * keys, heads, columns)


def _activated(
    ctx: Context, decay: Tensor, a_log: Tensor | None, dt_bias: Tensor | None, activation: str, lower_bound: float
) -> Tensor:
    if activation == "none":
        return decay
    ctx.require(activation in ("softplus", "qwen", "sigmoid", "kda"), "gate_activation must be softplus or sigmoid")
    logarithms, biases, (heads, features) = ctx.given(a_log, "a_log"), ctx.given(dt_bias, "dt_bias"), decay.shape[2:]
    ctx.require_shape(logarithms, (heads,), "a_log")
    is_per_head = dims.equal(biases.size, heads)
    fits = dims.any_of([is_per_head, dims.equal(biases.size, heads * features)])
    ctx.require(fits, "dt_bias has {} elements, for {} heads", biases.size, heads)
    biases = reshaped(biases, (biases.size,))

    def logarithm(i: Index, raw: Expression) -> Expression:
        shifted = scalar.add(raw, read(biases, (dims.select(is_per_head, i[2], i[2] * features + i[3]),)))
        steepness = scalar.call(functions.EXP, read(logarithms, i[2:3]))
        if activation in ("sigmoid", "kda"):
            return scalar.multiply(sigmoid(scalar.multiply(steepness, shifted)), lower_bound)
        return scalar.multiply(scalar.multiply(steepness, -1), softplus(shifted))

    return _widened(decay, logarithm)


@operator("LinearAttentionGate", domain=MICROSOFT, types=_TYPES)
def linear_attention_gate(
    ctx: Context, a: Tensor, dt_bias: Tensor, decay_scale: Tensor, b: Tensor | None = None
) -> Sequence[Tensor | None]:
    ctx.require(a.rank > 0, "the input is a scalar")
    ctx.require_shape(dt_bias, a.shape[-1:], "dt_bias")
    ctx.require_shape(decay_scale, a.shape[-1:], "decay_scale")
    ctx.require_shape(b, a.shape, "b")
    decay = ctx.elementwise(
        lambda x, bias, scale: scalar.multiply(scale, softplus(scalar.add(x, bias))), a, dt_bias, decay_scale
    )
    return decay, ctx.elementwise(sigmoid, ctx.given(b, "b")) if ctx.wants(1) else None
