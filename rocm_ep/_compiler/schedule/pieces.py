"""Finds the pieces of a concatenation in the expression that a group stores, and where each lies in the whole."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.expression import Expression, Form, walk
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Loop, Tensor
from rocm_ep._compiler.schedule.inversion import reader_of
from rocm_ep._compiler.schedule.steps import Store
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import (
    Dim,
    Factor,
    Substitution,
    Variable,
    never_negative,
    sole_factor,
    variables,
)


class Stretch(NamedTuple):
    """A store at each point of a loop."""

    loop: Loop
    store: Store

    def between(self, axis: Variable, start: Dim, end: Dim, value: Expression) -> "Stretch":
        """The part along `axis`, for which `value` will do."""
        within = Variable(end - start)
        at: dict[Factor, Dim] = {axis: start + within.dim}
        part = Store(self.store.tensor, tuple(map(Substitution(at), self.store.index)), rewrite(value, at))
        return Stretch(tuple(within if variable is axis else variable for variable in self.loop), part)


class Piece(NamedTuple):
    axis: Variable
    start: Dim
    end: Dim
    value: Expression  # equals the whole's from `start` up to `end`


@dataclass(frozen=True)
class Berth:
    """Where a tensor's elements lie in another's memory: element `loop` is at `index`, unless `mask` is false."""

    host: Tensor
    loop: Loop
    index: Index
    mask: Expression = scalar.TRUE

    def store(self, own: Store) -> Store:
        bindings = self._bindings(own.index)
        mask = scalar.all_of([own.mask, rewrite(self.mask, bindings)])
        return Store(self.host, tuple(map(Substitution(bindings), self.index)), own.value, mask)

    def load(self, index: Index, mask: Expression) -> Expression:
        return read(self.host, tuple(map(Substitution(self._bindings(index)), self.index)), mask)

    def _bindings(self, index: Index) -> dict[Factor, Dim]:
        return dict(zip(self.loop, index, strict=True))


def pieces_of(value: Expression, loop: Loop) -> list[Piece]:
    """In order along the one axis where the value switches its source, if it does. Neighbours differ."""
    seams: list[tuple[Variable, Dim]] = []
    earlier = value
    while earlier.detail is functions.WHERE and (seam := _seam(earlier.operands[0], loop)) is not None:
        if seams and seam[0] is not seams[0][0]:
            break
        seams.insert(0, seam)
        earlier = earlier.operands[2]
    if not seams:
        return []
    axis, pieces = seams[0][0], list[Piece]()
    for start, end in itertools.pairwise([0, *(start for _, start in seams), axis.extent]):
        if not never_negative(end - start):
            return []
        within = Variable(end - start)
        own = rewrite(rewrite(value, {axis: start + within.dim}), {within: axis.dim - start})
        pieces.append(Piece(axis, pieces.pop().start if pieces and pieces[-1].value is own else start, end, own))
    return pieces


def _seam(test: Expression, loop: Loop) -> tuple[Variable, Dim] | None:
    """A variable, and the least value that the test lets it have."""
    for part in walk([test]):
        found = sole_factor(part.dims[0]) if part.form is Form.INTEGER else None
        if isinstance(found, Operation) and found.kind is Kind.NOT_NEGATIVE:
            for axis in loop:
                if axis in found.variables and not variables(start := axis.dim - found.operands[0]):
                    return axis, start
    return None


def berths_of(whole: Stretch, piece: Piece, checks: Checks) -> list[tuple[Tensor, Berth]]:
    """The tensors that the piece is made of. There are none if it computes anything, or repeats an element."""
    part = whole.between(*piece)
    loop, value = part.loop, part.store.value
    if value.form is not Form.LOAD:
        found = [berths_of(part, inner, checks) for inner in pieces_of(value, loop)]
        return [berth for berths in found for berth in berths] if all(found) else []
    own = new_variables(value.detail.shape)
    if (reader := reader_of(index_of(own), value, loop, checks)) is None:
        return []
    at = Substitution(dict(zip(loop, reader.point, strict=True)))
    return [(value.detail, Berth(part.store.tensor, own, tuple(map(at, part.store.index)), reader.exists))]
