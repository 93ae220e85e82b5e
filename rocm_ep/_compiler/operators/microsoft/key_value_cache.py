"""GroupQueryAttention's cache: (batch, head, row, feature), with a length for each sequence."""

from dataclasses import dataclass

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.heads import precedes
from rocm_ep._compiler.operators.packed import bit_field, decoded_on_read
from rocm_ep._compiler.operators.quantization import from_code, to_code
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOAT8_E4M3FN, INT8, INT32, INT64, UINT4, UINT8, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.in_memory import retained, updated
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor, Update
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim

_NIBBLE_ZERO_POINT = 8
_OVERFLOW = (
    "seqlens_k does not fit the cache, the new tokens and total_sequence_length. "
    "If the cache is full, give a larger one"
)


@dataclass(frozen=True)
class NewTokens:
    """Where each sequence's new tokens lie among all of its tokens."""

    last_positions: Tensor
    counts: Tensor | None  # of new tokens, where the queries are padded
    queries: Dim
    length: Dim  # no sequence is longer
    window: int | None  # where the cache keeps only so many tokens, and up to its capacity
    capacity: Dim

    @property
    def is_prompt(self) -> Expression:
        """A batch of prompts starts at 0, and is padded at the end."""
        return scalar.condition(dims.equal(self.length, self.queries) if self.counts is None else 0)

    @property
    def rows(self) -> Dim:
        """How many keys the queries may need."""
        return self.length if self.window is None else self.capacity + self.queries

    @property
    def room(self) -> Dim:
        """The rows of the extended cache. While a cache has room to spare, this is the same for every token."""
        return dims.maximum(self.rows, self.capacity)

    def end(self, batch: Dim) -> Expression:
        return scalar.add(scalar.cast(read(self.last_positions, [batch]), INT64), 1)

    def added(self, batch: Dim) -> Expression:
        return scalar.integer(self.queries) if self.counts is None else scalar.cast(read(self.counts, [batch]), INT64)

    def start(self, batch: Dim) -> Expression:
        return scalar.where(self.is_prompt, 0, scalar.subtract(self.end(batch), self.added(batch)))

    def kept_and_added(self, batch: Dim, new_keys: Dim) -> tuple[Expression, Expression]:
        """In rows. A layer that shares another's cache has no new keys, and finds this step's there already."""
        is_shared = scalar.condition(dims.equal(new_keys, 0))
        kept = self.row(scalar.where(is_shared, self.end(batch), self.start(batch)), batch)
        return kept, scalar.where(is_shared, 0, self.added(batch))

    def evicted(self, tokens: Expression) -> Expression:
        """The position that the first row holds. A full cache drops all that lies outside the window at once."""
        if self.window is None:
            return scalar.integer(0)
        stride = self.capacity - self.window + 1
        excess = scalar.maximum(scalar.subtract(tokens, scalar.integer(self.capacity)), 0)
        strides = scalar.divide(scalar.add(excess, scalar.integer(stride - 1)), scalar.integer(stride))
        return scalar.multiply(strides, scalar.integer(stride))

    def row(self, position: Expression, batch: Dim) -> Expression:
        """Where a position lies in the cache, until this step's eviction."""
        return position if self.window is None else scalar.subtract(position, self.evicted(self.start(batch)))


def extended(ctx: Context, past: Tensor | None, new: Tensor, step: NewTokens, what: str) -> Tensor:
    """Each sequence's old entries, then its new ones. Later rows are zeros, or stale if `past` is updated in place."""
    batch, heads, fresh, size = new.shape
    ctx.require_shape(past, (batch, heads, step.capacity, size), what)
    shape = (batch, heads, step.room, size)
    is_another_layers = fresh == 0 and past is not None and isinstance(past.primitive, Update)
    if past and is_another_layers and ctx.checks.assume(dims.at_least(step.capacity, step.rows), of_data=True):
        return past

    def fits(sequence: Dim) -> Expression:
        kept, added = step.kept_and_added(sequence, fresh)
        longest = step.room if step.window is None else step.length
        limits = ((kept, step.capacity), (added, fresh), (step.end(sequence), longest))
        holds = scalar.all_of(scalar.all_of([precedes(-1, n), precedes(n, most + 1)]) for n, most in limits)
        return ctx.checked(holds, _OVERFLOW)

    def is_old(i: Index) -> Expression:
        return scalar.all_of([fits(i[0]), precedes(i[2], step.kept_and_added(i[0], fresh)[0])])

    def write(i: Index) -> tuple[Index, Expression, Expression]:
        kept, added = step.kept_and_added(i[0], fresh)
        row = scalar.clamped_lookup(kept, step.room) + i[2]
        return replaced(i, 2, row), scalar.all_of([fits(i[0]), precedes(i[2], added)]), read(new, i)

    zeros = compute(shape, new.dtype, lambda _: scalar.constant(0, new.dtype))
    return updated(zeros if past is None else retained(past, shape, is_old), new.shape, write)


def after_eviction(cache: Tensor, step: NewTokens) -> Tensor:
    if step.window is None:
        return cache

    def element(i: Index) -> Expression:
        row = scalar.add(step.row(step.evicted(step.end(i[0])), i[0]), scalar.integer(i[2]))
        return read(cache, (*i[:2], scalar.clamped_lookup(row, step.rows), i[3]), precedes(row, step.rows))

    return compute((*cache.shape[:2], step.capacity, cache.shape[3]), cache.dtype, element)


class Codec:
    """A quantised cache holds int8, float8, or two 4-bit codes in each uint8."""

    def __init__(self, ctx: Context, like: Tensor, scale: Tensor, dtype: DType, bits: int) -> None:
        wanted = {INT8: 8, FLOAT8_E4M3FN: 8, UINT8: 4}.get(dtype)
        ctx.require(wanted is not None and bits in (0, wanted), f"a cache of {dtype} cannot hold codes of {bits} bits")
        self._size, self._real, self._dtype = like.shape[3], like.dtype, dtype
        ctx.require(dims.equal(dims.mod(self._size, 2), 0), "a quantised cache needs heads of an even size")
        is_single = dims.equal(scale.size, 1)
        fits = dims.any_of([is_single, dims.equal(scale.size, like.shape[1] * self._size)])
        ctx.require(fits, "a scale of {} elements is neither for the whole cache nor for each channel", scale.size)
        self._scale, self._stride = reshaped(scale, [scale.size]), 1 - is_single

    def encode(self, x: Tensor) -> Tensor:
        def code(i: Index, zero_point: int, dtype: DType) -> Expression:
            return to_code(scalar.divide(read(x, i), self._scale_at(i)), scalar.constant(zero_point, INT32), dtype)

        def pair(i: Index) -> Expression:
            low, high = (code((*i[:3], 2 * i[3] + side), _NIBBLE_ZERO_POINT, UINT4) for side in (0, 1))
            return scalar.add(low, scalar.multiply(high, 16))

        if self._dtype == UINT8:
            return compute((*x.shape[:3], dims.floor_div(self._size, 2)), UINT8, pair)
        return compute(x.shape, self._dtype, lambda i: code(i, 0, self._dtype))

    def decode(self, codes: Tensor) -> Tensor:
        def element(i: Index) -> Expression:
            if self._dtype != UINT8:
                return from_code(read(codes, i), self._scale_at(i), scalar.integer(0))
            nibble = bit_field(read(codes, (*i[:3], dims.floor_div(i[3], 2))), 4 * dims.mod(i[3], 2), 4)
            return from_code(nibble, self._scale_at(i), scalar.integer(_NIBBLE_ZERO_POINT))

        return decoded_on_read((*codes.shape[:3], self._size), self._real, element)

    def _scale_at(self, i: Index) -> Expression:
        return read(self._scale, [(i[1] * self._size + i[3]) * self._stride])
