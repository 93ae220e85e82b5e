"""A schedule: what runs, in order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rocm_ep._compiler.primitives.dataflow import Branch, Readback, Region, Repeat
from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.primitives.expression import Expression, loads, lookups_in
from rocm_ep._compiler.primitives.origins import Origins
from rocm_ep._compiler.primitives.scalar import TRUE
from rocm_ep._compiler.primitives.tensor import Map, MultiOutput, Primitive, Tensor
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable


@dataclass(frozen=True)
class Store:
    tensor: Tensor
    index: Index
    value: Expression
    mask: Expression = TRUE  # nothing is stored where it is false

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """All that it evaluates."""
        return self.value, self.mask, *(lookup.expression for dim in self.index for lookup in lookups_in(dim))


class Tally(NamedTuple):
    """Sums that a GEMM's tiles take of what they store. See tallies.py."""

    value: Expression  # as memory holds it
    tile_row: Variable
    column: Variable  # two for each of the GEMM's
    sums: Store


@dataclass(frozen=True)
class Group:
    """One primitive, with the elementwise work that precedes and follows it."""

    root: Tensor
    primitive: Primitive  # the root's, after it has absorbed what precedes it; or the producer of several outputs
    # The epilogue, in terms of the primitive's loop and result. Only a map or a skeleton has one.
    stores: tuple[Store, ...]
    fused: tuple[Tensor, ...] = ()  # the maps that it computes besides its root, whether or not they are stored
    needed: Dim = 1  # where it is false, the readers do this work themselves
    tally: Tally | None = None

    @property
    def written(self) -> tuple[Tensor, ...]:
        if isinstance(self.primitive, MultiOutput):
            return tuple(self.primitive.outputs)
        if isinstance(self.primitive, Bundle):
            return tuple(tensor for group in self.primitive.groups for tensor in group.written)
        return tuple(store.tensor for store in self.stores) or (self.root,)

    @property
    def reads(self) -> tuple[Tensor, ...]:
        own = () if isinstance(self.primitive, Map) else self.primitive.sources
        return *own, *(load.detail for load in loads(store.value for store in self.stores))


@dataclass(frozen=True, eq=False)
class Bundle(Primitive):
    """Groups of maps and updates that share one launch. None depends on another."""

    groups: tuple[Group, ...]

    @property
    def sources(self) -> tuple[Tensor, ...]:
        return tuple(tensor for group in self.groups for tensor in group.reads)


@dataclass(frozen=True)
class Copy:
    """Fills an update's memory with the tensor that it changes, which must stay as it is or belongs to the caller."""

    source: Tensor
    destination: Tensor
    # The plan's output that `destination` becomes, if the caller may bind that to `source`, and so save the copy.
    aliasing_output: int | None
    in_part: Group | None = None  # does the copy, if only a part of `source` is retained


@dataclass(frozen=True)
class Control:
    """A branch or a loop, with a schedule for each of its regions."""

    flow: Branch | Repeat
    bodies: tuple["Schedule", ...]
    reads: tuple[Tensor, ...]  # what must be in memory before it starts


Step = Group | Copy | Readback | Control


def reads_of(step: Step) -> tuple[Tensor, ...]:
    if isinstance(step, Readback):
        return (step.tensor,)
    if isinstance(step, Copy):
        return step.in_part.reads if step.in_part else (step.source,)
    return step.reads


@dataclass(frozen=True)
class Schedule:
    region: Region
    steps: tuple[Step, ...]
    narrowed: Mapping[Tensor, DType]  # tensors that memory holds in a shorter type than their own
    lodgers: Mapping[Tensor, Tensor]  # tensors that are made in the memory of an update, or in scratch they share

    def labels(self, origins: Origins) -> dict[Tensor, str]:
        """For the root of each group, the label that names the nodes whose work the group does."""
        groups = list(self.groups())
        texts = origins.labels([(group.root, *group.fused) for group in groups])
        return {
            member.root: text
            for group, text in zip(groups, texts, strict=True)
            for member in (group.primitive.groups if isinstance(group.primitive, Bundle) else (group,))
        }

    def groups(self) -> Iterator[Group]:
        """At every depth."""
        for step in self.steps:
            if isinstance(step, Group):
                yield step
            for body in step.bodies if isinstance(step, Control) else ():
                yield from body.groups()
