"""A model's loop. Unlike `repeat`, it carries any kind of value, and its body need not be valid unless it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rocm_ep._base.errors import DeclinedError, ModelError
from rocm_ep._compiler.operators.containers.appending import Appender
from rocm_ep._compiler.operators.containers.layouts import (
    Layout,
    RanksDifferError,
    WidenedError,
    layout_of,
    pack,
    unpack,
    widened,
)
from rocm_ep._compiler.operators.containers.stacking import ElementsNeededError, as_row
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.flow.bodies import rule_out
from rocm_ep._compiler.operators.slicing import joined
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.containers import Appended, Maybe, TensorSequence, Value
from rocm_ep._compiler.primitives.regions import CHANGED_SHAPE, State, Turn, new_mark, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim

_MOST_PEELED_TURNS = 2


@dataclass(frozen=True)
class Iteration:
    """What a turn leaves behind, or what the first one starts from."""

    carried: Sequence[Value]
    proceeds: Dim = 1
    yielded: Sequence[Tensor] = ()


Body = Callable[[Context, Dim, Sequence[Value]], Iteration]
# The last values, and what was yielded, stacked. That is None if the body is known not to run.
Outcome = tuple[Sequence[Value], Sequence[Tensor] | None]


def iterate(ctx: Context, limit: Dim | None, first: Iteration, body: Body, peeled: int = 0) -> Outcome:
    limit = None if limit is None else dims.maximum(limit, 0)
    runs = dims.all_of([first.proceeds, 1 if limit is None else dims.at_least(limit, 1)])
    try:
        return _Carrier(ctx, first, body).run(limit)
    except ModelError as error:
        rule_out(ctx, runs, error)
        return first.carried, None
    except RanksDifferError as error:
        if peeled == _MOST_PEELED_TURNS:
            raise DeclinedError(str(error)) from None
    # A sum that starts as a scalar takes its rank in the first turn. So that turn comes before the loop.
    if not ctx.checks.decide(runs):
        return first.carried, None
    taken = body(ctx, 0, first.carried)
    last, stacks = iterate(
        ctx,
        None if limit is None else limit - 1,
        taken,
        lambda inner, turn, carried: body(inner, turn + 1, carried),
        peeled + 1,
    )
    if stacks is None:
        return last, [as_row(row) for row in taken.yielded]
    return last, [_with_first_row(ctx, *pair) for pair in zip(taken.yielded, stacks, strict=True)]


def _with_first_row(ctx: Context, row: Tensor, stack: Tensor) -> Tensor:
    is_empty = dims.equal(stack.shape[0], 0)
    if row.rank + 1 != stack.rank:
        ctx.require(is_empty, CHANGED_SHAPE)
        return as_row(row)
    ctx.require(dims.any_of([is_empty, dims.all_of(map(dims.equal, row.shape, stack.shape[1:]))]), CHANGED_SHAPE)
    rest = compute((stack.shape[0], *row.shape), stack.dtype, lambda index: read(stack, index))
    return joined(ctx, [as_row(row), rest], 0)


class _Carrier:
    """Starts with the cheapest way to carry each value, and lowers the body again whenever one proves too narrow."""

    def __init__(self, ctx: Context, first: Iteration, body: Body) -> None:
        self._ctx, self._first, self._body, self._mark = ctx, first, body, new_mark()
        self._ways: list[Layout | Appender] = [
            Appender(value, self._mark) if isinstance(value, TensorSequence) else layout_of(ctx, value, self._mark)
            for value in first.carried
        ]

    def run(self, limit: Dim | None) -> Outcome:
        while True:
            try:
                return self._run(limit)
            except WidenedError:
                pass
            except ElementsNeededError as error:
                if not isinstance(error.slot, Appender) or error.slot not in self._ways:
                    raise
                if not (error.only_last and error.slot.start_carrying_last(self._ctx)):
                    self._ways[self._ways.index(error.slot)] = layout_of(self._ctx, error.slot.initial, self._mark)

    def _run(self, limit: Dim | None) -> Outcome:
        ctx = self._ctx
        first = self._packed(ctx, self._first)
        last = repeat(ctx, limit, first, self._take_turn, ctx.run_time.changing_sizes(ctx.node, first.tensors))
        tensors, lengths, stacks = iter(last.state.tensors), iter(last.state.counts), iter(last.yielded)
        values = [
            way.finish(ctx, next(lengths), tensors, stacks) if isinstance(way, Appender) else unpack(ctx, way, tensors)
            for way in self._ways
        ]
        return values, list(stacks)

    def _take_turn(self, inner: Context, turn: Dim, state: State) -> Turn:
        tensors, lengths = iter(state.tensors), iter(state.counts)
        given = [
            way.within(inner, next(lengths), tensors) if isinstance(way, Appender) else unpack(inner, way, tensors)
            for way in self._ways
        ]
        taken = self._body(inner, turn, given)
        old, added = list(self._ways), []
        for position, (way, value) in enumerate(zip(old, taken.carried, strict=True)):
            if isinstance(way, Appender):
                added += way.yielded(inner, turn, value)
                continue
            held = value.value if isinstance(value, Maybe) else value
            if isinstance(held, Appended) and held.slot in old:  # it moves to another carried value
                raise ElementsNeededError(held.slot)
            self._ways[position] = widened(inner, way, layout_of(inner, value, self._mark))
        if self._ways != old:
            raise WidenedError
        return Turn(self._packed(inner, taken), [*added, *taken.yielded])

    def _packed(self, ctx: Context, iteration: Iteration) -> State:
        tensors, lengths = [], []
        for way, value in zip(self._ways, iteration.carried, strict=True):
            if isinstance(way, Appender):
                assert isinstance(value, TensorSequence)
                lengths.append(value.length)
                tensors += way.carried(ctx, value)
            else:
                tensors += pack(ctx, way, value)
        return State(tensors, lengths, iteration.proceeds)
