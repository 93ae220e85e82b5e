"""The gates around the layers of hybrid and mixture-of-experts language models."""

from rocm_ep._compiler.operators.activations import sigmoid, swish
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, retyped
from rocm_ep._compiler.primitives.dtypes import FLOATS, compute_type
from rocm_ep._compiler.primitives.reduce import normalize, reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims


@operator("GatedRMSNorm", domain=MICROSOFT, types=FLOATS)
def gated_rms_norm(
    ctx: Context, x: Tensor, scale: Tensor, gate: Tensor, *, activation: str = "silu", epsilon: float = 1e-5
) -> Tensor:
    ctx.require(activation in ("silu", "swish", "sigmoid"), "activation must be silu, swish or sigmoid")
    ctx.require(x.rank > 0 and scale.rank == 1, "the input has rank {}, and the scale {}", x.rank, scale.rank)
    ctx.require_shape(gate, x.shape, "the gate")
    width, size = map(ctx.checks.simplest, (x.shape[-1], scale.shape[0]))
    heads = dims.floor_div(width, dims.maximum(size, 1))
    ctx.require(dims.equal(heads * size, width), "{} features cannot be normalised in groups of {}", width, size)
    shape, opening = (*x.shape[:-1], heads, size), sigmoid if activation == "sigmoid" else swish
    unit = normalize(retyped(reshaped(x, shape), compute_type(x.dtype)), [x.rank], Normalizer.ROOT_MEAN_SQUARE, epsilon)
    operands = unit, scale, reshaped(gate, shape)
    y = ctx.elementwise(lambda u, s, g: scalar.multiply(scalar.multiply(u, s), opening(g)), *operands, dtype=x.dtype)
    return reshaped(y, x.shape)


@operator("GatedAdd", domain=MICROSOFT, types=FLOATS)
def gated_add(ctx: Context, x: Tensor, y: Tensor, gate: Tensor, weight: Tensor | None = None) -> Tensor:
    ctx.require(x.rank > 0, "the input is a scalar")
    ctx.require_shape(y, x.shape, "Y")
    ctx.require_shape(gate, (*x.shape[:-1], None if weight else 1), "the gate")
    if weight is not None:
        ctx.require_shape(weight, (gate.shape[-1], 1), "gate_weight")
        raw, rows = gate, (*x.shape[:-1], 1)
        sums = reduce(
            Reducer.SUM,
            rows,
            raw.shape[-1:],
            lambda i, k: scalar.multiply(read(raw, (*i[:-1], *k)), read(weight, (*k, 0))),
        )
        gate = compute(rows, x.dtype, lambda i: sigmoid(read(sums, i)))
    return ctx.elementwise(lambda kept, added, factor: scalar.add(kept, scalar.multiply(added, factor)), x, y, gate)
