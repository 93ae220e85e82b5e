"""A sequence to which a loop only adds. Each turn writes its new elements into a stack, and copies no others."""

from collections.abc import Iterator

from rocm_ep._compiler.operators.containers.layouts import Layout, WidenedError, layout_of, pack, unpack, widened
from rocm_ep._compiler.operators.containers.stacking import (
    ElementsNeededError,
    chained,
    filled,
    last_element,
    padded,
    stacked,
    uniform,
)
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.containers import Appended, Listed, TensorSequence, Value
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import search
from rocm_ep._compiler.primitives.regions import is_older
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Substitution, Symbol, bounds, leaves

_MOST_OPTIONAL_ELEMENTS = 8  # a turn reserves room for all that it may add
_TYPICAL_SIZE = 1 << 20


class Appender:
    """One carried sequence. It remembers what the latest lowering of the body did with it."""

    def __init__(self, initial: TensorSequence, mark: Symbol) -> None:
        """`mark` is older than the loop's own symbols."""
        self.initial, self._mark = initial, mark
        self._adds = self._count_varies = False
        self._last: Layout | None = None  # that of the last element, if the body reads it

    def start_carrying_last(self, ctx: Context) -> bool:
        """Whether that is possible."""
        if last := last_element(self.initial):
            self._last = layout_of(ctx, last, self._mark)
        return last is not None

    def carried(self, ctx: Context, sequence: TensorSequence) -> list[Tensor]:
        return pack(ctx, self._last, last_element(sequence)) if self._last else []

    def within(self, ctx: Context, length: Dim, carried: Iterator[Tensor]) -> Appended:
        latest = unpack(ctx, self._last, carried) if self._last else None
        return Appended(self, length, Listed(self.initial.dtype), latest)

    def yielded(self, inner: Context, turn: Dim, result: Value) -> list[Tensor]:
        if not isinstance(result, Appended) or result.slot is not self:
            raise ElementsNeededError(self)
        if old := self._last:
            if (last := last_element(result)) is None:
                raise ElementsNeededError(self)
            self._last = widened(inner, old, layout_of(inner, last, self._mark))
            if self._last != old:
                raise WidenedError
        self._adds = result.added.length != 0
        if not self._adds:
            return []
        added = stacked(inner, result.added)
        count, *shape = (self._constant_size(inner, turn, size) for size in added.rows.shape)
        self._count_varies = not is_older(count, self._mark)
        if self._count_varies:
            count = bounds(count)[1]
        if any(added.sizes) or not all(is_older(size, self._mark) for size in shape):
            raise ElementsNeededError(self)
        if self._count_varies and bounds(count)[1] > _MOST_OPTIONAL_ELEMENTS:
            raise ElementsNeededError(self)
        rows = padded(added.rows, (count, *shape))
        return [rows, filled((), INT64, result.earlier - self.initial.length)] if self._count_varies else [rows]

    def _constant_size(self, inner: Context, turn: Dim, size: Dim) -> Dim:
        """The size of `x[i : i + 1]` depends on the turn only because it would be 0 beyond the end."""
        size = inner.checks.simplest(size)
        typical: dict[Factor, Dim] = {leaf: _TYPICAL_SIZE for leaf in leaves(size) if leaf.serial < self._mark.serial}
        at_turns = (Substitution(typical | dict.fromkeys(leaves(turn), number))(size) for number in (0, 1, 2))
        is_usually_one = not is_older(size, self._mark) and all(found == 1 for found in at_turns)
        return 1 if is_usually_one and inner.checks.assume(dims.equal(size, 1), of_data=True) else size

    def finish(self, ctx: Context, length: Dim, carried: Iterator[Tensor], stacks: Iterator[Tensor]) -> TensorSequence:
        """Takes what it carried, and the stack of each tensor that `yielded` gave."""
        self.within(ctx, length, carried)
        if not self._adds:
            return self.initial
        stack = next(stacks)
        turns, count, *shape = stack.shape
        if not self._count_varies:
            return chained(ctx, self.initial, uniform(reshaped(stack, (turns * count, *shape))))
        starts, total = next(stacks), dims.clamp(length - self.initial.length, 0, turns * count)
        later = search((total,), turns, lambda index, turn: scalar.less(scalar.integer(index[0]), read(starts, [turn])))

        def element(index: Index) -> Expression:
            turn = scalar.clamped_lookup(scalar.subtract(read(later, index[:1]), 1), turns)
            within = scalar.clamped_lookup(scalar.subtract(scalar.integer(index[0]), read(starts, [turn])), count)
            return read(stack, (turn, within, *index[1:]))

        return chained(ctx, self.initial, uniform(compute((total, *shape), stack.dtype, element)))
