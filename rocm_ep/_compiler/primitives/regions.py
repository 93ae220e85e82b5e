"""Makes branches and loops. They become jumps in the plan's program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeVar

from rocm_ep._base.errors import DeclinedError
from rocm_ep._compiler.primitives.build import compute, row_major, stored
from rocm_ep._compiler.primitives.dataflow import Barrier, Branch, Carried, Counter, Region, Repeat, Stack
from rocm_ep._compiler.primitives.late_guards import guard_early_requirements
from rocm_ep._compiler.primitives.origins import Origins
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Provided, Tensor, next_serial
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.checks import Checks, UndecidedError
from rocm_ep._compiler.symbolic.indexing import flatten
from rocm_ep._compiler.symbolic.polynomial import Dim, Symbol, age, product

LARGEST_SIZE = 1 << 48
CHANGED_SHAPE = "a scan output changes its shape from one iteration to the next"
_ROW_ALIGNMENT = 16  # bytes: the widest access


class Scope(Protocol):
    """A region that is being built, by lowering or by selection."""

    @property
    def checks(self) -> Checks: ...

    @property
    def barriers(self) -> list[Barrier]: ...

    @property
    def origins(self) -> Origins: ...

    def nested(self) -> Self: ...

    def describe(self, problem: str) -> str: ...


_Scope = TypeVar("_Scope", bound=Scope)
ChangingSizes = set[tuple[int, int]]  # each is a place among a loop's carried tensors, and an axis


@dataclass(frozen=True)
class State:
    """What a loop carries from turn to turn. Sizes may change, and ranks may not."""

    tensors: Sequence[Tensor]
    counts: Sequence[Dim] = ()  # never negative
    proceeds: Dim = 1


@dataclass(frozen=True)
class Turn:
    state: State
    yielded: Sequence[Tensor] = ()  # each is stacked along a new first axis


def _size(name: str, high: int = LARGEST_SIZE) -> Symbol:
    return Symbol(name, 0, high, from_data=True)


def _require(scope: Scope, holds: bool, problem: str) -> None:
    scope.checks.require(int(holds), scope.describe(problem))


def new_mark() -> Symbol:
    """For `is_older`: what is older than a mark made before a region is known outside that region."""
    return _size("mark")


def is_older(dim: Dim, mark: Symbol) -> bool:
    return age(dim) < mark.serial


def _region(scope: Scope, inner: Scope, first_serial: int, results: Sequence[Tensor]) -> Region:
    region = Region(first_serial, tuple(results), tuple(inner.barriers), inner.checks, len(scope.checks.items))
    if region.checks.optimistic:
        guard_early_requirements(region)
    return region


def branch(scope: _Scope, condition: Dim, sides: Sequence[Callable[[_Scope], Sequence[Tensor]]]) -> list[Tensor]:
    """What the first of the two sides gives if the condition holds, and else what the second gives."""
    if isinstance(condition, int):
        return list(sides[not condition](scope))
    mark, regions = new_mark(), []
    for side in sides:
        inner, first_serial = scope.nested(), next_serial()
        regions.append(_region(scope, inner, first_serial, list(map(scope.origins.stored, side(inner)))))
    then, otherwise = regions
    scope.checks.require_equal(
        len(then.results), len(otherwise.results), scope.describe("the branches have {} and {} outputs")
    )
    sizes: list[tuple[Symbol, tuple[Dim, Dim]]] = []

    def merged(a: Dim, b: Dim) -> Dim:
        if is_older(a, mark) and is_older(b, mark):
            return a if scope.checks.same(a, b) else dims.select(condition, a, b)
        sizes.append((_size("size"), (a, b)))
        return sizes[-1][0].dim

    outcomes = []
    for a, b in zip(then.results, otherwise.results, strict=True):
        _require(scope, a.dtype == b.dtype, "the branches give different types")
        if a.rank != b.rank:
            raise UndecidedError
        outcomes.append(Tensor(tuple(map(merged, a.shape, b.shape)), a.dtype, Provided(), a.order))
    scope.barriers.append(Branch(next_serial(), condition, (then, otherwise), tuple(outcomes), tuple(sizes)))
    return outcomes


def repeat(
    scope: _Scope,
    limit: Dim | None,
    first: State,
    body: Callable[[_Scope, Dim, State], Turn],
    changing: ChangingSizes | None = None,
) -> Turn:
    """Takes turns while the state proceeds, up to `limit`. Gives the last state, and all that was yielded.

    `changing` has the sizes that are already known to change, and gains the others.
    """
    originals = [stored(tensor, tensor.order) for tensor in first.tensors]
    changing = set() if changing is None else changing
    was_undecided = False
    while True:  # each size is taken to be constant until a turn is seen to change it
        turn, inner = _size("turn"), scope.nested()
        sizes = {place: _size("size") for place in sorted(changing)}
        counts = [_size("count") for _ in first.counts]
        current = [
            Tensor(
                tuple(sizes[i, axis].dim if (i, axis) in sizes else size for axis, size in enumerate(tensor.shape)),
                tensor.dtype,
                Provided(),
                tensor.order,
            )
            for i, tensor in enumerate(originals)
        ]
        first_serial = next_serial()
        try:
            taken = _take_turn(inner, body, turn.dim, State(current, [count.dim for count in counts]))
        except UndecidedError as error:
            # A condition that is the same in every turn can be decided before the loop. If it is an input's
            # element, its symbol is as young as its first use, so that shows only at the second attempt.
            if steady := [condition for condition in error.args if is_older(condition, turn)]:
                scope.checks.decide(steady[0])
            elif was_undecided:
                raise DeclinedError("a rank within the loop depends on a condition or a size") from None
            was_undecided = not steady
            continue
        following = taken.state.tensors
        changed = {
            (i, axis)
            for i, (old, new) in enumerate(zip(current, following, strict=True))
            for axis in range(old.rank)
            if not inner.checks.same(old.shape[axis], new.shape[axis])
        }
        if changed <= changing:
            break
        changing |= changed

    counters = [Counter(size, originals[i].shape[axis], following[i].shape[axis]) for (i, axis), size in sizes.items()]
    counters += map(Counter, counts, first.counts, taken.state.counts)
    if taken.state.proceeds == 1:
        _require(scope, limit is not None or first.proceeds != 1, "the loop would never end")
        proceeds = first.proceeds
    else:
        counters.append(Counter(_size("proceeds", 1), first.proceeds, taken.state.proceeds))
        proceeds = counters[-1].symbol.dim
    turns = dims.select(proceeds, dims.maximum(limit, 0), 0) if limit is not None and is_older(proceeds, turn) else None
    if limit is not None:
        proceeds = dims.all_of([proceeds, dims.less(turn.dim, limit)])

    results = [
        *(scope.origins.stored(new, old.order) for old, new in zip(current, following, strict=True)),
        *map(scope.origins.stored, taken.yielded),
    ]
    serial = next_serial()
    carried = [
        Carried(old, now, replace(now, serial=next_serial())) for old, now in zip(originals, current, strict=True)
    ]
    stacks = [_stack(row, turn, turn.dim if turns is None else turns) for row in taken.yielded]
    region = _region(scope, inner, first_serial, results)
    message = scope.describe(CHANGED_SHAPE)
    scope.barriers.append(
        Repeat(
            serial, turn, proceeds, turns, region, tuple(counters), tuple(carried), tuple(s for s, _ in stacks), message
        )
    )
    return Turn(State([item.last for item in carried], [count.dim for count in counts]), [view for _, view in stacks])


def _take_turn(inner: _Scope, body: Callable[[_Scope, Dim, State], Turn], turn: Dim, state: State) -> Turn:
    taken = body(inner, turn, state)
    for old, new in zip(state.tensors, taken.state.tensors, strict=True):
        _require(inner, old.dtype == new.dtype, "a carried value changes its type")
        if old.rank != new.rank:
            raise DeclinedError("a carried value changes its rank")
    return taken


def _stack(row: Tensor, turn: Symbol, turns: Dim) -> tuple[Stack, Tensor]:
    """Also gives the rows without their padding."""
    learnt = {size: _size("size") for size in row.shape if not is_older(size, turn)}
    shape = [learnt[size].dim if size in learnt else size for size in row.shape]
    unit = _ROW_ALIGNMENT // row.dtype.itemsize
    length_within, length = (dims.ceil_div(product(sizes), unit) * unit for sizes in (row.shape, shape))
    rows = Tensor((turns, length), row.dtype, Provided(), row_major(2))
    view = compute((turns, *shape), row.dtype, lambda index: read(rows, (index[0], flatten(index[1:], shape))))
    return Stack(rows, length_within, tuple((symbol, size) for size, symbol in learnt.items())), view
