"""Mixtures of experts. Only the weights of those that some token has chosen are read."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from rocm_ep._base.errors import DeclinedError
from rocm_ep._compiler.operators.activations import relu, swish, tanh_gelu
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.low_bit import packed_code
from rocm_ep._compiler.operators.microsoft.routing import Routing, Seating, by_expert, by_token
from rocm_ep._compiler.operators.packed import decoded_on_read, dequantized
from rocm_ep._compiler.operators.reductions import square
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.contract import MATRIX_TYPES, contract
from rocm_ep._compiler.primitives.dtypes import INT32, UINT8, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.regions import branch
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, product
from rocm_ep._graph.model import Node

_ACTIVATIONS: dict[str, Callable[[Expression], Expression]] = {
    "relu": relu,
    "relu2": lambda x: square(relu(x)),
    "gelu": tanh_gelu,
    "geglu": tanh_gelu,
    "silu": swish,
    "identity": lambda x: x,
}
_OTHER_LAYOUT = "its weights are not (experts, columns, depth), so they may be prepacked for NVIDIA's kernels"
_MOST_SLOTS = 32  # the sum over them is spelled out
# In visits for each expert, on average.
_MOST_VISITS_BY_TOKEN = 2
_FEWEST_VISITS_FOR_LONG_ROWS = 64
_SHORT_ROW, _LONG_ROW = 32, 128


@dataclass(frozen=True)
class _Projection:
    weights: Tensor  # expert, column, depth
    bias: Tensor | None
    first: Dim = 0  # it takes every `step`-th column from this one
    step: int = 1


@dataclass(frozen=True)
class _SwiGlu:
    alpha: float
    beta: float
    limit: float
    limits_result: bool

    def __call__(self, gate: Expression, linear: Expression) -> Expression:
        if self.limits_result:
            gate = scalar.minimum(swish(gate, alpha=self.alpha), self.limit)
        else:
            gate = swish(scalar.minimum(gate, self.limit), alpha=self.alpha)
        return scalar.multiply(gate, scalar.add(scalar.clamp(linear, -self.limit, self.limit), self.beta))


def _unknown_mixture(node: Node) -> str | None:
    checks = (only("activation_type", *_ACTIVATIONS, "swiglu"), only("k", *range(1, _MOST_SLOTS + 1)))
    return next(filter(None, (check(node) for check in (*checks, only("swiglu_fusion", 0, 1, 2)))), None)


def _unknown_quantization(node: Node) -> str | None:
    widths = (only(f"{layer}expert_weight_bits", 4, 2, 8) for layer in ("", "fc1_", "fc2_", "fc3_"))
    checks = (_unknown_mixture, only("quant_type", "int"), only("weights_prepacked", -1, 0), *widths)
    return next(filter(None, (check(node) for check in checks)), None)


@operator("MoE", domain=MICROSOFT, types=MATRIX_TYPES, declines=_unknown_mixture)
def mixture_of_experts(
    ctx: Context,
    x: Tensor,
    logits: Tensor,
    fc1: Tensor,
    fc1_bias: Tensor | None = None,
    fc2: Tensor | None = None,
    fc2_bias: Tensor | None = None,
    fc3: Tensor | None = None,
    fc3_bias: Tensor | None = None,
    shares: Tensor | None = None,  # only QMoE has this input
    *,
    k: int = 1,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = math.inf,
    swiglu_limit_after_activation: int = 0,
    swiglu_fusion: int = 0,
    normalize_routing_weights: int = 0,
    use_sparse_mixer: int = 0,
) -> Tensor:
    fc2 = ctx.given(fc2, "fc2_experts_weights")
    ctx.require(x.rank in (2, 3), "the input has rank {} instead of 2 or 3", x.rank)
    tokens, width = product(x.shape[:-1]), x.shape[-1]
    ctx.require_shape(logits, (tokens, None), "router_probs")
    ctx.require_shape(shares, logits.shape, "router_weights")
    experts = ctx.static(logits.shape[1], "the number of experts")
    ctx.require(k <= experts, "k is {}, and there are only {} experts", k, experts)
    ctx.require(not use_sparse_mixer or k == 2, "the sparse mixer needs k to be 2 instead of {}", k)
    is_gated = activation_type in ("swiglu", "geglu")
    is_fused = is_gated and swiglu_fusion != 0
    ctx.require(not is_gated or is_fused != (fc3 is not None), "it needs one of swiglu_fusion and fc3_experts_weights")
    if (
        fc1.rank == fc2.rank == 3
        and dims.equal(fc1.shape[1], width) == 1
        and dims.equal(fc1.shape[2], fc2.shape[1]) == 0
    ):
        raise DeclinedError(_OTHER_LAYOUT)
    ctx.require_shape(fc2, (experts, width, None), "fc2_experts_weights")
    inner = fc2.shape[2]
    for name, weights, bias, shape in (
        ("fc1", fc1, fc1_bias, (experts, inner * (1 + is_fused), width)),
        ("fc2", fc2, fc2_bias, fc2.shape),
        ("fc3", fc3, fc3_bias, (experts, inner, width)),
    ):
        ctx.require_shape(weights, shape, f"{name}_experts_weights")
        ctx.require_shape(bias, shape[:2], f"{name}_experts_bias")

    ups = [_Projection(fc1, fc1_bias), *([_Projection(fc3, fc3_bias)] if fc3 else [])]
    if is_fused:
        step, second = (2, 1) if swiglu_fusion == 1 else (1, inner)
        ups = [_Projection(fc1, fc1_bias, first, step) for first in (0, second)]

    def activate(gate: Expression, *linear: Expression) -> Expression:
        if activation_type == "swiglu":
            return _SwiGlu(activation_alpha, activation_beta, swiglu_limit, bool(swiglu_limit_after_activation))(
                gate, *linear
            )
        return functools.reduce(scalar.multiply, linear, _ACTIVATIONS[activation_type](gate))

    rows, routing = reshaped(x, (tokens, width)), Routing(logits, k)
    shares_of = routing.shares(shares, normalize=bool(normalize_routing_weights), sparse_mixer=bool(use_sparse_mixer))

    def mixed(seating: Seating) -> Tensor:
        parts = [_project(seating, lambda seat, i: read(rows, (seating.token(seat), i)), up, inner) for up in ups]
        active = compute(parts[0].shape, x.dtype, lambda index: activate(*(read(part, index) for part in parts)))
        results = _project(seating, lambda seat, i: read(active, (*seat, i)), _Projection(fc2, fc2_bias), width)

        def element(index: Index) -> Expression:
            token, column = index
            terms = (read(results, (*seating.seat(token, slot), column)) for slot in range(k))
            return functools.reduce(scalar.add, map(scalar.multiply, terms, shares_of(token)))

        return compute(rows.shape, x.dtype, element)

    are_few = dims.at_least(_MOST_VISITS_BY_TOKEN * experts, tokens * k)
    length = dims.select(dims.less(tokens * k, _FEWEST_VISITS_FOR_LONG_ROWS * experts), _SHORT_ROW, _LONG_ROW)
    sides = (lambda _: [mixed(by_token(routing))], lambda _: [mixed(by_expert(routing, length))])
    (y,) = branch(ctx, are_few, sides)
    return reshaped(y, x.shape)


def _project(seating: Seating, operand: Callable[[Index, Dim], Expression], layer: _Projection, columns: Dim) -> Tensor:
    loop, depth, dtype = new_variables((*seating.shape, columns)), Variable(layer.weights.shape[2]), layer.weights.dtype

    def place(index: Index) -> Index:
        return seating.expert(index[:2]), layer.first + layer.step * index[2]

    index, bias = index_of(loop), layer.bias
    sums = contract(
        loop, (depth,), operand(index[:2], depth.dim), read(layer.weights, (*place(index), depth.dim)), dtype
    )
    return (
        sums if bias is None else compute(sums.shape, dtype, lambda i: scalar.add(read(sums, i), read(bias, place(i))))
    )


@operator("QMoE", domain=MICROSOFT, types=MATRIX_TYPES, declines=_unknown_quantization)
def quantized_mixture_of_experts(
    ctx: Context,
    x: Tensor,
    logits: Tensor,
    fc1: Tensor,
    fc1_scales: Tensor | None = None,
    fc1_bias: Tensor | None = None,
    fc2: Tensor | None = None,
    fc2_scales: Tensor | None = None,
    fc2_bias: Tensor | None = None,
    fc3: Tensor | None = None,
    fc3_scales: Tensor | None = None,
    fc3_bias: Tensor | None = None,
    fc1_zero_points: Tensor | None = None,
    fc2_zero_points: Tensor | None = None,
    fc3_zero_points: Tensor | None = None,
    shares: Tensor | None = None,
    *_of_floats: Tensor | None,  # scales that only other values of quant_type have
    k: int = 1,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = math.inf,
    swiglu_limit_after_activation: int = 0,
    swiglu_fusion: int = 0,
    normalize_routing_weights: int = 0,
    use_sparse_mixer: int = 0,
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
    fc3_expert_weight_bits: int = 0,
    block_size: int = 0,
    accuracy_level: int = 0,  # only allows less precision than we use
    quant_type: str = "int",
    weights_prepacked: int = -1,
) -> Tensor:
    ctx.require(block_size >= 0, "block_size is {}", block_size)

    def decoded(name: str, codes: Tensor | None, scales: Tensor | None, zeros: Tensor | None, bits: int) -> Tensor:
        bits, codes = bits or expert_weight_bits, ctx.given(codes, f"{name}_experts_weights")
        return _decoded(ctx, name, codes, ctx.given(scales, f"{name}_scales"), zeros, bits, block_size, x.dtype)

    return mixture_of_experts(
        ctx,
        x,
        logits,
        decoded("fc1", fc1, fc1_scales, fc1_zero_points, fc1_expert_weight_bits),
        fc1_bias,
        decoded("fc2", fc2, fc2_scales, fc2_zero_points, fc2_expert_weight_bits),
        fc2_bias,
        fc3 and decoded("fc3", fc3, fc3_scales, fc3_zero_points, fc3_expert_weight_bits),
        fc3_bias,
        shares,
        k=k,
        activation_type=activation_type,
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        swiglu_limit=swiglu_limit,
        swiglu_limit_after_activation=swiglu_limit_after_activation,
        swiglu_fusion=swiglu_fusion,
        normalize_routing_weights=normalize_routing_weights,
        use_sparse_mixer=use_sparse_mixer,
    )


def _decoded(
    ctx: Context, name: str, codes: Tensor, scales: Tensor, zeros: Tensor | None, bits: int, block: int, dtype: DType
) -> Tensor:
    """A scale serves a block of a column, or all of it. Zero points are packed along the scales' last axis."""
    ctx.require_shape(codes, (None, None, None), f"{name}_experts_weights")
    ctx.require(codes.dtype == UINT8 and (zeros is None or zeros.dtype == UINT8), f"{name}'s codes are not uint8")
    experts, columns, size = (ctx.static(size, "the weights' shape") for size in codes.shape)
    depth = size * 8 // bits
    if scales.rank > 1 and ctx.static(scales.shape[1], "the scales' shape") != columns:
        raise DeclinedError(_OTHER_LAYOUT)
    ctx.require(scales.rank < 3 or block > 0, f"{name}_scales has blocks, and block_size is missing")
    groups = (experts, columns, -(-depth // block)) if scales.rank == 3 else (experts, columns)
    ctx.require_shape(scales, groups, f"{name}_scales")
    ctx.require_shape(zeros, (*groups[:-1], -(-groups[-1] * bits // 8)), f"{name}_zero_points")

    def weight(index: Index) -> Expression:
        group = (*index[:2], dims.floor_div(index[2], block)) if scales.rank == 3 else index[:2]
        zero = scalar.constant(1 << (bits - 1), INT32) if zeros is None else packed_code(zeros, group, bits)
        return dequantized(packed_code(codes, index, bits), read(scales, group), zero, bits)

    return decoded_on_read((experts, columns, depth), dtype, weight)
