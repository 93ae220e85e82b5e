"""Has each piece of a concatenation made in its place, so that nothing is left to copy.

The piece's group stores into the whole, and its other readers load from there. Concatenations are taken youngest
first, so that a chain ends up in its last one's memory. A piece that cannot go there is still copied.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dataflow import Readback, Region
from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.primitives.expression import Expression, Form, loads
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Evaluation, Loop, Map, Skeleton, Tensor, Update
from rocm_ep._compiler.schedule.footprint import Footprint, Lifetime
from rocm_ep._compiler.schedule.pieces import Berth, Piece, Stretch, berths_of, pieces_of
from rocm_ep._compiler.schedule.steps import Control, Group, Step, Store, reads_of
from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._compiler.selection.matrix_unit import CHUNK_BYTES
from rocm_ep._compiler.symbolic.indexing import Index, extents, index_of
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, common_divisor, factors, variables
from rocm_ep._compiler.symbolic.typical import TypicalSizes


class _Joining(NamedTuple):
    """A store that is a concatenation."""

    position: int  # of its group
    store: Store
    loop: Loop
    pieces: list[Piece]


class _Move(NamedTuple):
    tensor: Tensor
    berth: Berth
    is_home: bool  # its readers load from the berth; else they keep their own copy


def join_in_place(region: Region, steps: Sequence[Step], narrowed: Mapping[Tensor, DType]) -> tuple[Step, ...]:
    joinings = [
        _Joining(position, store, step.primitive.loop, pieces)
        for position, step in enumerate(steps)
        if isinstance(step, Group) and isinstance(step.primitive, Map)
        for store in step.stores[:1]
        if store.mask is scalar.TRUE and (pieces := pieces_of(store.value, step.primitive.loop))
    ]
    if not joinings:
        return tuple(steps)
    joiner = _Joiner(region, steps, narrowed)
    for joining in reversed(joinings):
        joiner.add(joining)
    return joiner.finish()


class _Joiner:
    def __init__(self, region: Region, steps: Sequence[Step], narrowed: Mapping[Tensor, DType]) -> None:
        self._steps, self._checks, self._narrowed, self._typical = list(steps), region.checks, narrowed, TypicalSizes()
        self._footprint = Footprint(steps, region.results, lambda t: self._typical(t.size) * self._storage(t).itemsize)
        self._homes: dict[Tensor, Berth] = {}
        self._copies: defaultdict[Tensor, list[Berth]] = defaultdict(list)
        self._writers: dict[Tensor, int] = {}
        self._readers: defaultdict[Tensor, set[int]] = defaultdict(set)
        self._whole = set(region.results)  # these must have memory of their own
        self._surrendered: set[Tensor] = set()  # an update may change these, or a loop free them
        self._barriers_before: list[int] = []
        barriers = 0
        for position, step in enumerate(steps):
            self._barriers_before.append(barriers)
            barriers += isinstance(step, Readback | Control)
            self._note(position, step)

    def _note(self, position: int, step: Step) -> None:
        for tensor in reads_of(step):
            self._readers[tensor].add(position)
        if not isinstance(step, Group) or not _reads_by_loads_alone(step):
            self._whole.update(reads_of(step))
        if not isinstance(step, Group):
            self._surrendered.update(reads_of(step))
        elif isinstance(step.primitive, Update):
            self._surrendered.add(step.primitive.base)
        else:
            self._writers.update((store.tensor, position) for store in step.stores)

    def _storage(self, tensor: Tensor) -> DType:
        return self._narrowed.get(tensor, tensor.dtype)

    def _group(self, position: int) -> Group:
        group = self._steps[position]
        assert isinstance(group, Group)
        return group

    def add(self, joining: _Joining) -> None:
        whole = joining.store.tensor
        if whole in self._surrendered or whole in self._copies:
            return
        if self._find_in_a_longer_one(joining):
            self._leave(joining, [])
            return
        moves = {piece: found for piece in joining.pieces if (found := self._moves(joining, piece))}
        # One kernel copies the rest, so that must be one stretch; and none, if the kernel has other work.
        while moves:
            left = [place for place, piece in enumerate(joining.pieces) if piece not in moves]
            rest = joining.pieces[left[0] : left[-1] + 1] if left else []
            if rest and len(self._group(joining.position).stores) > 1:
                return
            moves = {piece: found for piece, found in moves.items() if piece not in rest}
            written = {piece: [self._writers[move.tensor] for move in found] for piece, found in moves.items()}
            if moves and self._try(joining, [move for found in moves.values() for move in found]):
                last = max(map(max, written.values()))
                named = (*self._group(last).fused, self._group(joining.position).root)
                self._steps[last] = replace(self._group(last), fused=named)
                self._leave(joining, rest)
                return
            if moves:  # the oldest is what keeps the whole in memory longest
                del moves[min(written, key=lambda piece: min(written[piece]))]

    def _find_in_a_longer_one(self, joining: _Joining) -> bool:
        """As in a dense block, where each layer joins the same pieces as the one before, and one more."""
        store, lifetimes = joining.store, self._footprint.lifetimes
        if store.tensor in self._whole or store.tensor in self._homes or store.index != index_of(joining.loop):
            return False
        sources = {self._redirected(piece.value) for piece in joining.pieces}
        if len(sources) > 1 or (load := sources.pop()).form is not Form.LOAD or load.operands[0] is not scalar.TRUE:
            return False
        host, home = load.detail, Berth(load.detail, joining.loop, load.dims)
        if host not in {berth.host for piece in joining.pieces if (berth := self._homes.get(piece.value.detail))}:
            return False
        if not self._keeps_vectors(store.tensor, home) or not self._suits_readers(store.tensor, home):
            return False
        longer = lifetimes[host].covering(lifetimes[store.tensor])
        if not self._footprint.try_change({store.tensor: None, host: longer}):
            return False
        self._homes[store.tensor] = home
        return True

    def _moves(self, joining: _Joining, piece: Piece) -> list[_Move]:
        """One for each tensor in the piece, or none at all."""
        store, moves = joining.store, []
        placed = home.store(store) if (home := self._homes.get(store.tensor)) else store
        for tensor, berth in berths_of(Stretch(joining.loop, placed), piece, self._checks):
            if tensor not in self._writers or tensor.dtype != store.tensor.dtype:
                return []
            # Before a barrier, the whole's size may not be known.
            is_early = self._barriers_before[self._writers[tensor]] < self._barriers_before[joining.position]
            if is_early or not self._keeps_vectors(tensor, berth):
                return []
            is_free = tensor not in self._whole and tensor not in self._homes
            moves.append(_Move(tensor, berth, is_free and self._suits_readers(tensor, berth)))
        return moves

    def _keeps_vectors(self, tensor: Tensor, berth: Berth) -> bool:
        """Whether the elements lie there in long runs, and as well aligned as in the tensor's own memory."""
        shift, run = _shift(tensor, berth), list[Dim]([1])
        for axis in reversed(tensor.order):
            if berth.loop[axis] in variables(shift):
                break
            run.append(run[-1] * tensor.shape[axis])
        lanes = CHUNK_BYTES // self._storage(berth.host).itemsize
        return self._typical(run[-1]) >= lanes and common_divisor(shift) % math.gcd(common_divisor(run[-1]), lanes) == 0

    def _suits_readers(self, tensor: Tensor, berth: Berth) -> bool:
        """They must find every element there as it was, and need no more divisions to do so."""
        is_linear = all(isinstance(part, Variable) or not part.variables for part in factors(_shift(tensor, berth)))
        return is_linear and berth.mask is scalar.TRUE and self._storage(tensor) == self._storage(berth.host)

    def _try(self, joining: _Joining, moves: Sequence[_Move]) -> bool:
        lifetimes, host = self._footprint.lifetimes, moves[0].berth.host
        is_alone = len(self._group(joining.position).stores) == 1
        changes: dict[Tensor, Lifetime | None] = {}
        life = lifetimes[host]
        for tensor, _, is_home in moves:
            life = life.covering(lifetimes[tensor] if is_home else Lifetime(*[self._writers[tensor]] * 2))
            if is_home or (is_alone and self._readers[tensor] == {joining.position} and tensor not in self._whole):
                changes[tensor] = None
        if not self._footprint.try_change({**changes, host: life}):
            return False
        for tensor, berth, is_home in moves:
            if is_home and tensor not in self._homes:
                self._homes[tensor] = berth
            else:
                self._copies[tensor].append(berth)
        return True

    def _leave(self, joining: _Joining, rest: Sequence[Piece]) -> None:
        """Leaves the group only these pieces to copy."""
        group = self._group(joining.position)
        if not rest:
            self._steps[joining.position] = replace(group, stores=group.stores[1:])
            return
        whole = Stretch(joining.loop, joining.store)
        loop, store = whole.between(rest[0].axis, rest[0].start, rest[-1].end, joining.store.value)
        primitive = Map(loop, store.value, Evaluation.STORED)
        root = replace(group.root, shape=extents(loop), primitive=primitive)
        self._steps[joining.position] = Group(root, primitive, (store,), group.fused)

    def _redirected(self, value: Expression) -> Expression:
        def on_load(load: Expression, index: Index, mask: Expression) -> Expression | None:
            return home.load(index, mask) if (home := self._homes.get(load.detail)) else None

        is_affected = any(load.detail in self._homes for load in loads([value]))
        return rewrite(value, on_load=on_load) if is_affected else value

    def finish(self) -> tuple[Step, ...]:
        needed, result = set(self._whole), list[Step]()
        for step in reversed(self._steps):
            if isinstance(step, Group) and isinstance(step.primitive, Map | Skeleton):
                stores = tuple(new for store in step.stores for new in self._placed(store, needed))
                if not stores:
                    continue
                step = replace(step, primitive=step.primitive.with_expressions(self._redirected), stores=stores)
                if step.tally is not None:
                    step = replace(step, tally=step.tally._replace(value=self._redirected(step.tally.value)))
            needed.update(reads_of(step))
            result.append(step)
        return tuple(reversed(result))

    def _placed(self, store: Store, needed: set[Tensor]) -> list[Store]:
        tensor, store = store.tensor, replace(store, value=self._redirected(store.value))
        copies = [berth.store(store) for berth in self._copies.get(tensor, ())]
        if tensor in self._homes:
            return [self._homes[tensor].store(store), *copies]
        return [store, *copies] if tensor in needed or not copies else copies


def _reads_by_loads_alone(group: Group) -> bool:
    """A library that may take a convolution over needs its whole input."""
    primitive = group.primitive
    if not isinstance(primitive, Map | Skeleton) or (isinstance(primitive, Gemm) and primitive.offer is not None):
        return False
    return primitive.sources == tuple(load.detail for load in primitive.loads)


def _shift(tensor: Tensor, berth: Berth) -> Dim:
    """How far each element lies from where it would in the tensor's own memory."""
    return berth.host.offset(berth.index) - tensor.offset(index_of(berth.loop))
