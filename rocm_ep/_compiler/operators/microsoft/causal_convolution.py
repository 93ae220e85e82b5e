"""The short depthwise convolution of hybrid language models, which carries its last inputs to the next run."""

import functools
from collections.abc import Sequence

from rocm_ep._compiler.operators.activations import swish
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.state_window import newest, windowed
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, transposed
from rocm_ep._compiler.primitives.dtypes import FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, product
from rocm_ep._graph.model import Node

_MOST_UNROLLED_TAPS = 8
# Other values are for several axes, or for kernels that only the CUDA provider has.
_DEFAULTS = {
    "ndim": 1,
    "state_update_capacity": 0,
    "state_channels_last": -1,
    "state_length": 0,
    "input_channel_offset": 0,
    "input_channels": 0,
}


def _has_extensions(node: Node) -> str | None:
    return next(filter(None, (only(name, value)(node) for name, value in _DEFAULTS.items())), None)


@operator("CausalConvWithState", domain=MICROSOFT, types=FLOATS, declines=_has_extensions)
def causal_conv_with_state(
    ctx: Context,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    channels_last: int = 0,
    state_window: int = 0,
    ndim: int = 1,
    state_update_capacity: int = 0,
    state_channels_last: int = -1,
    state_length: int = 0,
    input_channel_offset: int = 0,
    input_channels: int = 0,
) -> Sequence[Tensor]:
    ctx.require(activation in ("none", "silu", "swish"), "activation must be none, silu or swish")
    ctx.require(dilation >= 1, "dilation is {}", dilation)
    ctx.require(x.rank == 3 or (x.rank > 3 and bool(channels_last)), "the input has rank {}", x.rank)
    past, channel_axes = newest(ctx, past, state_window), x.shape[2:]
    if channels_last:
        ctx.require_shape(past, (None, None, *channel_axes), "past_state")
        x, past = _channels_first(x), past and _channels_first(past)
    batch, channels, tokens = x.shape
    ctx.require_shape(weight, (channels, 1, None), "the weight")
    ctx.require_shape(bias, (channels,), "the bias")
    taps = ctx.checks.simplest(weight.shape[2])
    carried = ctx.extent((taps - 1) * dilation, "the state would have {} positions")
    ctx.require_shape(past, (batch, channels, carried), "past_state")

    def sample(i: Index, position: Dim, mask: Expression = scalar.TRUE) -> Expression:
        """Of the past and the input, end to end."""
        is_new = scalar.condition(dims.at_least(position, carried))
        new = read(x, (*i[:2], position - carried), scalar.all_of([mask, is_new]))
        if past is None:
            return new
        return scalar.where(
            is_new, new, read(past, (*i[:2], position), scalar.all_of([mask, scalar.logical_not(is_new)]))
        )

    def term(i: Index, tap: Index) -> Expression:
        return scalar.multiply(sample(i, i[2] + tap[0] * dilation), read(weight, (i[1], 0, *tap)))

    unrolled = range(taps) if isinstance(taps, int) and 0 < taps <= _MOST_UNROLLED_TAPS else ()
    sums = None if unrolled else reduce(Reducer.SUM, x.shape, (taps,), term)

    def element(i: Index) -> Expression:
        total = read(sums, i) if sums else functools.reduce(scalar.add, (term(i, (tap,)) for tap in unrolled))
        total = total if bias is None else scalar.add(total, read(bias, i[1:2]))
        return total if activation == "none" else swish(total)

    y = compute(x.shape, x.dtype, element)
    last = compute((batch, channels, carried), x.dtype, lambda i: sample(i, tokens + i[2]))
    present = windowed(last, state_window, tokens, lambda count, i, mask: sample(i, count + i[2], mask))
    return [_channels_last(result, channel_axes) if channels_last else result for result in (y, present)]


def _channels_first(x: Tensor) -> Tensor:
    return transposed(reshaped(x, (*x.shape[:2], product(x.shape[2:]))), (0, 2, 1))


def _channels_last(x: Tensor, channel_axes: Sequence[Dim]) -> Tensor:
    swapped = transposed(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))
    return reshaped(swapped, (*swapped.shape[:-1], *channel_axes))
