"""Attention's and MultiHeadAttention's cache of a fixed capacity, in which all sequences have one length."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.heads import precedes
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.in_memory import updated
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim


class FixedCache:
    """`beams`, of shape (batch, beam, position), says which beam of a search holds each of a beam's past positions."""

    def __init__(self, ctx: Context, like: Tensor, length: Tensor, beams: Tensor | None) -> None:
        ctx.require_shape(like, [None] * 4, "past_key")
        self._ctx, self._capacity, self._beams = ctx, like.shape[2], beams
        self.length = ctx.extent(ctx.value(length, "past_sequence_length"), "past_sequence_length is {}")
        if beams is not None:
            ctx.require_shape(beams, (None, None, self._capacity), "cache_indirection")
            count = beams.shape[0] * beams.shape[1]
            ctx.require_equal(count, like.shape[0], "cache_indirection has {} beams in all, and the cache {}")

    def written(self, past: Tensor, new: Tensor, what: str) -> Tensor:
        """The cache for the next step. Positions run along the last axis but one."""
        ctx, axis = self._ctx, new.rank - 2
        ctx.require_shape(past, replaced(new.shape, axis, self._capacity), what)
        total = self.length + new.shape[axis]
        ctx.require(dims.at_least(self._capacity, total), "{} positions overflow a cache of {}", total, self._capacity)
        return updated(past, new.shape, lambda i: (replaced(i, axis, self.length + i[axis]), scalar.TRUE, read(new, i)))

    def extended(self, past: Tensor, new: Tensor, what: str) -> tuple[Tensor, Tensor]:
        """What the queries attend to, and the cache for the next step."""
        present, total = self.written(past, new, what), self.length + new.shape[2]

        def element(index: Index) -> Expression:
            sequence, valid = self._holder(index[0], index[2], new.shape[2])
            return read(present, (sequence, *index[1:]), valid)

        return compute(replaced(new.shape, 2, total), new.dtype, element), present

    def _holder(self, sequence: Dim, position: Dim, added: Dim) -> tuple[Dim, Expression]:
        """As in ONNX Runtime, only a step of one token follows the beams."""
        if self._beams is None:
            return sequence, scalar.TRUE
        width = self._beams.shape[1]
        search, own = dims.floor_div(sequence, width), dims.mod(sequence, width)
        follows = scalar.all_of([precedes(position, self.length), scalar.condition(dims.equal(added, 1))])
        named = scalar.cast(read(self._beams, (search, own, position)), INT64)
        beam, valid = self._ctx.checked_position(
            scalar.where(follows, named, scalar.integer(own)), width, "cache_indirection names no beam"
        )
        return search * width + beam, valid
