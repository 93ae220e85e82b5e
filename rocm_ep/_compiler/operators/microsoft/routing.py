"""Which experts of a mixture each token goes to, and in what order they take their tokens."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT32, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import prefix, search
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.primitives.whole import sort
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, Shape
from rocm_ep._compiler.symbolic.polynomial import Dim

_SPARSE_MIXER_MARGIN = 0.02  # twice the jitter that Phi-3.5-MoE was trained with


class Routing:
    """A token's `k` slots hold the experts with its largest logits. As on the CPU, the later wins a tie."""

    def __init__(self, logits: Tensor, k: int) -> None:
        self.logits, self.k, (self.tokens, self.experts) = logits, k, logits.shape
        backwards = compute(logits.shape, logits.dtype, lambda i: read(logits, (i[0], self.experts - 1 - i[1])))
        self._from_the_end = sort(backwards, descending=True, keep=k)[1]

    def expert(self, token: Dim, slot: Dim) -> Dim:
        return self.experts - 1 - scalar.lookup(read(self._from_the_end, (token, slot)), self.experts)

    def chose(self, token: Dim, slot: Dim, expert: Dim) -> Expression:
        return scalar.equal(read(self._from_the_end, (token, slot)), scalar.integer(self.experts - 1 - expert))

    def shares(self, given: Tensor | None, *, normalize: bool, sparse_mixer: bool) -> Callable[[Dim], list[Expression]]:
        """For a token, the weight of each slot's result."""

        def logit(token: Dim, slot: Dim) -> Expression:
            return read(self.logits, (token, self.expert(token, slot)))

        def odds(token: Dim, value: Expression, slot: Dim = 0) -> Expression:
            return scalar.call(functions.EXP, scalar.subtract(value, logit(token, slot)))

        def rival(index: Index, position: Index) -> Expression:
            """The sparse mixer takes a softmax for each slot, of the experts that are left and come close."""
            (token, slot), (expert,) = index, position
            value, best = read(self.logits, (token, expert)), logit(token, slot)
            margin = scalar.multiply(scalar.maximum(scalar.call(functions.ABSOLUTE, value), best), _SPARSE_MIXER_MARGIN)
            is_taken = scalar.all_of([scalar.condition(dims.less(0, slot)), self.chose(token, 0, expert)])
            is_out = scalar.any_of([is_taken, scalar.less(margin, scalar.subtract(best, value))])
            return scalar.where(is_out, 0, odds(token, value, slot))

        if sparse_mixer:
            rivals = reduce(Reducer.SUM, (self.tokens, self.k), (self.experts,), rival)
            return lambda token: [scalar.divide(1, read(rivals, (token, slot))) for slot in range(self.k)]
        everyone = reduce(
            Reducer.SUM, (self.tokens,), (self.experts,), lambda i, at: odds(i[0], read(self.logits, (*i, *at)))
        )

        def of_token(token: Dim) -> list[Expression]:
            if given is None:
                parts = [odds(token, logit(token, slot)) for slot in range(self.k)]
                total = functools.reduce(scalar.add, parts) if normalize else read(everyone, (token,))
            else:
                parts = [read(given, (token, self.expert(token, slot))) for slot in range(self.k)]
                total = functools.reduce(scalar.add, parts) if normalize else scalar.constant(1, FLOAT32)
                total = scalar.where(scalar.equal(total, 0), 1, total)
            return [scalar.divide(part, total) for part in parts]

        return of_token


@dataclass(frozen=True)
class Seating:
    """A grid with a seat for each slot of each token. Other seats repeat some token, and their results are not read."""

    shape: Shape
    token: Callable[[Index], Dim]
    expert: Callable[[Index], Dim]
    seat: Callable[[Dim, Dim], Index]  # of a token's slot


def by_token(routing: Routing) -> Seating:
    """Each seat reads its expert's weights by itself."""
    return Seating((routing.tokens, routing.k), lambda i: i[0], lambda i: routing.expert(*i), lambda *seat: seat)


def by_expert(routing: Routing, length: Dim) -> Seating:
    """Each row has `length` seats and one expert. There are rows for the worst case, so the host need not count."""
    tokens, experts, k = routing.tokens, routing.experts, routing.k

    def visits(index: Index) -> Expression:
        return scalar.cast(scalar.any_of(routing.chose(index[1], slot, index[0]) for slot in range(k)), INT32)

    visitors = prefix(Reducer.SUM, (experts, tokens), 1, visits)

    def seen(expert: Dim, token: Dim) -> Expression:
        return scalar.cast(read(visitors, (expert, token)), INT64)

    def rows_of(expert: Dim) -> Expression:
        return scalar.divide(scalar.add(seen(expert, tokens - 1), scalar.integer(length - 1)), scalar.integer(length))

    ends = prefix(Reducer.SUM, (experts,), 0, lambda index: rows_of(index[0]))
    starts = compute((experts,), INT64, lambda index: scalar.subtract(read(ends, index), rows_of(index[0])))
    rows = dims.floor_div(tokens * k + experts * (length - 1), length)

    def is_past(index: Index, expert: Dim) -> Expression:
        row = scalar.minimum(scalar.integer(index[0]), scalar.subtract(read(ends, (experts - 1,)), 1))
        return scalar.less(row, read(ends, (expert,)))

    owners = search((rows,), experts, is_past)

    def expert_at(index: Index) -> Dim:
        return scalar.clamped_lookup(read(owners, index[:1]), experts)

    def has_arrived(index: Index, token: Dim) -> Expression:
        expert, (row, column) = expert_at(index), map(scalar.integer, index)
        earlier = scalar.multiply(scalar.subtract(row, read(starts, (expert,))), scalar.integer(length))
        return scalar.less(scalar.add(earlier, column), seen(expert, token))

    guests = search((rows, length), tokens, has_arrived)

    def number(index: Index) -> Expression:
        expert = routing.expert(*index)
        first = scalar.multiply(read(starts, (expert,)), scalar.integer(length))
        return scalar.add(first, scalar.subtract(seen(expert, index[0]), 1))

    numbers = compute((tokens, k), INT64, number)

    def seat(token: Dim, slot: Dim) -> Index:
        place = scalar.lookup(read(numbers, (token, slot)), rows * length)
        return dims.floor_div(place, length), dims.mod(place, length)

    return Seating((rows, length), lambda i: scalar.clamped_lookup(read(guests, i), tokens), expert_at, seat)
