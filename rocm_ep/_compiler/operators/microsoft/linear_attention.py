"""ONNX Runtime's forms of linear attention, and their gates."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.activations import sigmoid, softplus
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.linear_attention import (
    TYPES,
    LinearLayer,
    gates_for,
    packed_layer,
    packed_output,
    widened,
)
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.state_window import newest, windowed
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOAT32
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Node


@operator("LinearAttention", domain=MICROSOFT, types=TYPES)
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
    layer = packed_layer(
        ctx,
        (query, key, value),
        decay,
        beta,
        query_heads=q_num_heads,
        value_heads=kv_num_heads,
        rule=update_rule,
        scale=scale,
    )
    past = newest(ctx, past, state_window)
    y, last, *history = layer.run(ctx, past, (past or query).dtype, kept=state_window if state_window > 1 else None)

    def after(count: Dim, index: Index, exists: Expression) -> Expression:
        is_last = scalar.condition(dims.equal(count, y.shape[1]))
        slot = count - y.shape[1] + state_window - 1
        earlier = read(history[0], (slot, *index), scalar.all_of([exists, scalar.logical_not(is_last)]))
        return scalar.where(is_last, read(last, index, exists), earlier)

    present = windowed(last, state_window, y.shape[1], after)
    return packed_output(y), present


def _needs_the_engine(node: Node) -> str | None:
    if any(node.inputs[3:4]):
        return "sequences that are packed by cu_seqlens are not supported"
    return only("state_update_capacity", 0)(node)


@operator("GatedDeltaNet", domain=MICROSOFT, types=TYPES, declines=_needs_the_engine)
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
    decay, beta = gates_for(ctx, update_rule, decay, beta)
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
        beta = beta if beta_activation == "none" else widened(beta, lambda i, x: sigmoid(x))
    layer = LinearLayer(query, key, value, decay, beta, scale, normalises=bool(qk_l2_norm))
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

    return widened(decay, logarithm)


@operator("LinearAttentionGate", domain=MICROSOFT, types=TYPES)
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
