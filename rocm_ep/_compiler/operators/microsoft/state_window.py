"""A recurrent state with a new first axis for the last few tokens, so that a speculative decoder can go back."""

from collections.abc import Callable

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim

# Given a count of tokens, an index and a mask: that element of the state after so many.
StateAfter = Callable[[Dim, Index, Expression], Expression]


def newest(ctx: Context, past: Tensor | None, window: int) -> Tensor | None:
    ctx.require(window >= 0, "state_window is {}", window)
    if past is None or window == 0:
        return past
    ctx.require(past.rank > 1, "past_state has rank {}", past.rank)
    ctx.require_equal(past.shape[0], window, "past_state holds {} states, where state_window is {}")
    return compute(past.shape[1:], past.dtype, lambda index: read(past, (window - 1, *index)))


def windowed(last: Tensor, window: int, tokens: Dim, after: StateAfter) -> Tensor:
    """The states after each of the last `window` tokens. Those before this run's first token are zeros."""
    if window <= 1:
        return reshaped(last, (1, *last.shape)) if window else last

    def element(index: Index) -> Expression:
        count = tokens - window + 1 + index[0]
        return after(count, index[1:], scalar.condition(dims.at_least(count, dims.minimum(tokens, 1))))

    return compute((window, *last.shape), last.dtype, element)
