"""How a scatter accumulates in order: each slot has an owner, and the updates are grouped by owner, a digit at a time.

An owner is a block. Its slots lie in short runs far apart, so that crowded neighbours spread over many blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import row_major
from rocm_ep._compiler.primitives.dtypes import INT32, INT64, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import prefix, search
from rocm_ep._compiler.primitives.regions import Scope, State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Primitive, Reducer, Skeleton, Tensor
from rocm_ep._compiler.primitives.whole import Accumulation
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import power_of_two_at_least
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable

DIGITS = 256
CHUNK = 8 * DIGITS  # the records of one block
OWNER_THREADS = 64
_LANES_OF_A_FREE_SLOT = 16
_ELEMENTS_IN_A_RUN = 8  # the least that memory moves at once
_MOST_NARROW = (1 << 31) - 1

# The slot and the writer at a position.
_Records = Callable[[Dim], tuple[Expression, Expression]]


@dataclass(frozen=True, eq=False)
class Tally(Primitive):
    """How many positions of each chunk have each `digit`, as [digit, chunk]."""

    position: Variable
    digit: Expression


@dataclass(frozen=True, eq=False)
class Distribution(Primitive):
    """The pairs of `slot` and `writer` in the order of their `digit`, and otherwise of their position."""

    position: Variable
    digit: Expression
    slot: Expression
    writer: Expression
    bin: Variable
    chunk: Variable
    earlier: Expression  # how many positions before `chunk` have the digit `bin`


@dataclass(frozen=True, eq=False)
class OwnedAccumulation(Skeleton):
    """An `Accumulation` in which an `owner` has the slot `owned` in each `place`, and positions `start` to `end`."""

    slot_rank: int
    reducer: Reducer
    initial: Expression
    owner: Variable
    place: Variable
    owned: Dim
    start: Expression
    end: Expression
    position: Variable
    slot: Expression
    term: Expression


def select_accumulation(scope: Scope, tensor: Tensor, whole: Accumulation) -> Tensor:
    slots, lanes = count(whole.loop[: whole.slot_rank]), count(whole.loop[whole.slot_rank :])
    length = whole.writer.extent
    width = min(power_of_two_at_least(lanes), OWNER_THREADS) if isinstance(lanes, int) else _LANES_OF_A_FREE_SLOT
    places = OWNER_THREADS // width
    is_large = dims.less(DIGITS * places, slots)
    run = dims.select(is_large, max(_ELEMENTS_IN_A_RUN // width, 1), 1)
    owners = dims.maximum(dims.ceil_div(slots, places), dims.clamp(slots, 1, DIGITS))
    fits = scope.checks.assume(*(dims.at_least(_MOST_NARROW, size) for size in (slots, length)), of_data=True)
    number = INT32 if fits else INT64

    def owner_of(slot: Expression) -> Dim:
        return dims.mod(dims.floor_div(scalar.lookup(slot, slots), run), owners)

    def given(at: Dim) -> tuple[Expression, Expression]:
        return scalar.cast(rewrite(whole.slot, {whole.writer: at}), number), scalar.integer(at, number)

    def by_digit(records: _Records, unit: Dim) -> Tensor:
        return _grouped(records, length, number, lambda slot: dims.mod(dims.floor_div(owner_of(slot), unit), DIGITS))

    def take_turn(_: Scope, turn: Dim, state: State) -> Turn:
        (unit,) = state.counts
        following = by_digit(_in(state.tensors[0]), dims.maximum(unit, 1))
        return Turn(State([following], [unit * DIGITS], dims.less(unit * DIGITS, owners)))

    grouped, unit = by_digit(given, 1), DIGITS
    while isinstance(owners, int) and unit < owners:
        grouped, unit = by_digit(_in(grouped), unit), unit * DIGITS
    if (proceeds := dims.less(unit, owners)) != 0:
        (grouped,) = repeat(scope, None, State([grouped], [unit], proceeds), take_turn).state.tensors

    records = _in(grouped)
    starts = search(
        (owners + 1,), length, lambda i, at: scalar.condition(dims.at_least(owner_of(records(at)[0]), i[0]))
    )
    owner, place, position = map(Variable, (owners, places, length))
    slot, writer = records(position.dim)
    primitive = OwnedAccumulation(
        whole.loop,
        whole.slot_rank,
        whole.reducer,
        whole.initial,
        owner,
        place,
        owned=(dims.floor_div(place.dim, run) * owners + owner.dim) * run + dims.mod(place.dim, run),
        start=read(starts, (owner.dim,)),
        end=read(starts, (owner.dim + 1,)),
        position=position,
        slot=slot,
        term=rewrite(whole.term, {whole.writer: scalar.clamped_lookup(writer, length)}),
    )
    return Tensor(tensor.shape, tensor.dtype, primitive, tensor.order)


def _in(grouped: Tensor) -> _Records:
    return lambda at: (read(grouped, (at, 0)), read(grouped, (at, 1)))


def _grouped(records: _Records, length: Dim, number: DType, digit_of: Callable[[Expression], Dim]) -> Tensor:
    chunks = dims.ceil_div(length, CHUNK)
    position, bin_, chunk = map(Variable, (length, DIGITS, chunks + 1))
    slot, writer = records(position.dim)
    digit = scalar.integer(digit_of(slot), INT32)
    tallies = Tensor((DIGITS, chunks), number, Tally(position, digit), row_major(2))
    totals = prefix(Reducer.SUM, tallies.shape, 1, lambda index: read(tallies, index))
    earlier = read(totals, (bin_.dim, chunk.dim - 1), scalar.condition(dims.less(0, chunk.dim)))
    return Tensor((length, 2), number, Distribution(position, digit, slot, writer, bin_, chunk, earlier), row_major(2))
