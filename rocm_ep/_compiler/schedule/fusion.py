"""Groups tensors into kernels.

Tensors are taken oldest first. A map joins the last group that it depends on, if it reads that group's elements
one to one. Failing that it is absorbed by its only reader, and failing that it starts a group.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.dataflow import Readback, Region
from rocm_ep._compiler.primitives.dtypes import HALVES
from rocm_ep._compiler.primitives.expression import Expression, Form, cost, loads
from rocm_ep._compiler.primitives.rewrite import inline, rewrite
from rocm_ep._compiler.primitives.tensor import (
    Evaluation,
    Input,
    Map,
    MultiOutput,
    Output,
    Primitive,
    Provided,
    Skeleton,
    Tensor,
)
from rocm_ep._compiler.schedule.inversion import reader_of
from rocm_ep._compiler.schedule.steps import Control, Group, Step, Store
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import Index, count, index_of
from rocm_ep._compiler.symbolic.polynomial import terms

# These bound the size of a kernel's source, its arguments and its registers.
_MOST_ABSORBED_COST = 64
_MOST_GROUP_COST = 200
_MOST_REPEATED_COST = 12

_Readers = dict[Tensor, list[tuple[Tensor, Expression]]]


@dataclass
class _OpenGroup:
    position: int  # among the steps
    root: Tensor
    primitive: Primitive
    members: dict[Tensor, Store] = field(default_factory=dict)
    fused: list[Tensor] = field(default_factory=list)
    joined: dict[Tensor, Map] = field(default_factory=dict)  # the members after the root, which still load the others

    def stores(self, needed: Container[Tensor]) -> tuple[Store, ...]:
        """A half that is stored is rounded for its readers here too, so that they agree with those elsewhere."""
        members = dict(self.members)
        originals = {tensor: tensor for tensor in members if tensor.dtype in HALVES}  # an output, say, is a copy
        for tensor, primitive in self.joined.items():
            if tensor in originals and primitive.value.form is Form.LOAD:
                originals[tensor] = originals.get(primitive.value.detail, tensor)
        stored = {original for tensor, original in originals.items() if tensor in needed}
        rounded = {tensor for tensor, original in originals.items() if original in stored}
        for tensor, primitive in self.joined.items() if rounded else ():
            index, is_copy = members[tensor].index, originals.get(tensor, tensor) is not tensor
            members[tensor] = Store(tensor, index, _joined_value(primitive, index, members, () if is_copy else rounded))
        return tuple(store for tensor, store in members.items() if tensor in needed)


def _joined_value(
    primitive: Map, index: Index, members: Mapping[Tensor, Store], rounded: Container[Tensor] = ()
) -> Expression:
    def on_load(load: Expression, *_: object) -> Expression | None:
        if (member := members.get(load.detail)) is None:
            return None
        return scalar.cast(member.value, member.tensor.dtype) if member.tensor in rounded else member.value

    return rewrite(primitive.value, dict(zip(primitive.loop, index, strict=True)), on_load=on_load)


def fuse(region: Region, barriers: Sequence[Readback | Control]) -> tuple[tuple[Step, ...], list[Tensor]]:
    """The region's steps, and the older tensors that they read."""
    read = (t for b in barriers for t in ((b.tensor,) if isinstance(b, Readback) else b.reads))
    roots = dict.fromkeys((*region.results, *read))
    tensors, readers = _reachable(roots, region.first_serial)
    fuser = _Fuser(readers, roots, region.checks)
    timed = [(tensor.serial, 0, tensor) for tensor in tensors]
    waits = [((b if isinstance(b, Readback) else b.flow).serial, 1, b) for b in barriers]
    for _, _, item in sorted([*timed, *waits], key=lambda entry: entry[:2]):
        if isinstance(item, Tensor):
            fuser.add(item)
        else:
            fuser.add_barrier(item)
    older = (tensor for tensor in (*roots, *readers) if tensor.serial < region.first_serial)
    return _with_needed_stores(fuser.steps, roots), [tensor for tensor in older if not is_constant(tensor)]


def takes_a_kernel(tensor: Tensor, first_serial: int) -> bool:
    given = isinstance(tensor.primitive, Input | Provided)
    return tensor.serial >= first_serial and not given and not is_constant(tensor)


def _reachable(roots: Iterable[Tensor], first_serial: int) -> tuple[set[Tensor], _Readers]:
    """The tensors that take a kernel, and for each tensor, who reads it and through which load."""
    readers: _Readers = defaultdict(list)
    pending = [root for root in roots if takes_a_kernel(root, first_serial)]
    found = set(pending)
    while pending:
        tensor = pending.pop()
        for load in tensor.primitive.loads:
            readers[load.detail].append((tensor, load))
        for source in tensor.primitive.sources:
            readers.setdefault(source, [])
            if source not in found and takes_a_kernel(source, first_serial):
                found.add(source)
                pending.append(source)
    return found, readers


class _Fuser:
    def __init__(self, readers: _Readers, roots: Container[Tensor], checks: Checks) -> None:
        self.steps: list[_OpenGroup | Readback | Control] = []
        self._readers, self._roots, self._checks = readers, roots, checks
        self._group_of: dict[Tensor, _OpenGroup] = {}
        self._absorbed: dict[Tensor, Map] = {}
        self._behind: dict[Tensor, list[Tensor]] = {}  # for each absorbed map: itself, and those that it absorbed
        self._first_open = 0

    def add_barrier(self, barrier: Readback | Control) -> None:
        """What comes later may need its symbols, so no group before it can grow."""
        self.steps.append(barrier)
        self._first_open = len(self.steps)

    def add(self, tensor: Tensor) -> None:
        primitive = tensor.primitive
        if isinstance(primitive, Output):
            self._add_producer(tensor, primitive.producer)
            return
        fused = [earlier for source in primitive.sources for earlier in self._behind.get(source, ())]
        if fused:
            primitive = primitive.with_expressions(lambda value: rewrite(value, on_load=self._absorb))
        if isinstance(primitive, Map):
            if self._join(tensor, primitive):
                self._group_of[tensor].fused += (*fused, tensor)
                return
            if self._can_be_absorbed(tensor, primitive):
                self._absorbed[tensor], self._behind[tensor] = primitive, [*fused, tensor]
                return
        group = self._group_of[tensor] = _OpenGroup(len(self.steps), tensor, primitive, fused=fused)
        self.steps.append(group)
        if isinstance(primitive, Map | Skeleton):
            value = primitive.value if isinstance(primitive, Map) else scalar.result(tensor.dtype)
            group.members[tensor] = Store(tensor, index_of(primitive.loop), value)

    def _add_producer(self, output: Tensor, producer: MultiOutput) -> None:
        if output not in self._group_of:
            group = _OpenGroup(len(self.steps), output, producer)
            self._group_of |= dict.fromkeys(producer.outputs, group)
            self.steps.append(group)

    def _absorb(self, load: Expression, index: Index, mask: Expression) -> Expression | None:
        return inline(self._absorbed[load.detail], index, mask) if load.detail in self._absorbed else None

    def _join(self, tensor: Tensor, primitive: Map) -> bool:
        produced = [load for load in primitive.loads if load.detail in self._group_of]
        group = max((self._group_of[load.detail] for load in produced), key=lambda g: g.position, default=None)
        if group is None or group.position < self._first_open or not group.members:
            return False
        members = group.members
        places = {
            reader_of(members[load.detail].index, load, primitive.loop, self._checks)
            for load in produced
            if load.detail in members
        }
        if len(places) != 1 or (index := places.pop()) is None:
            return False
        value = _joined_value(primitive, index, members)
        if cost([value, *(store.value for store in members.values())]) > _MOST_GROUP_COST:
            return False
        members[tensor], group.joined[tensor] = Store(tensor, index, value), primitive
        self._group_of[tensor] = group
        return True

    def _can_be_absorbed(self, tensor: Tensor, primitive: Map) -> bool:
        """Whether it has one reader, which evaluates no element twice unless that costs next to nothing."""
        uses = self._readers[tensor]
        if primitive.evaluation is Evaluation.STORED or tensor in self._roots:
            return False
        if len(uses) != 1 or cost([primitive.value]) > _MOST_ABSORBED_COST:
            return False
        reader, load = uses[0]
        if load in loads(reader.primitive.factors):
            return False
        for value, loop in reader.primitive.absorbing:
            if load in loads([value]):
                stepped = {m[0] for dim in load.dims for m, _ in terms(dim) if len(m) == 1}
                distinct = all(v in stepped for v in loop if v.extent != 1) and isinstance(reader.primitive, Map)
                return (
                    distinct
                    or self._checks.same(count(loop), tensor.size)
                    or cost([primitive.value]) <= _MOST_REPEATED_COST
                )
        return False


def _with_needed_stores(steps: list[_OpenGroup | Readback | Control], roots: Iterable[Tensor]) -> tuple[Step, ...]:
    needed = set(roots)
    result: list[Step] = []
    for step in reversed(steps):
        if not isinstance(step, _OpenGroup):
            result.append(step)
            continue
        group = Group(step.root, step.primitive, step.stores(needed), tuple(step.fused))
        if not needed.isdisjoint(group.written):
            result.append(group)
            needed.update(group.reads)
    return tuple(reversed(result))
