"""A schedule: what runs, in order."""

from collections.abc import Mapping
from dataclasses import dataclass

from rocm_ep._compiler.primitives.dataflow import Branch, Readback, Region, Repeat
from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Primitive, Tensor
from rocm_ep._compiler.symbolic.indexing import Index


@dataclass(frozen=True)
class Store:
    tensor: Tensor
    index: Index
    value: Expression


@dataclass(frozen=True)
class Group:
    """One primitive, with the elementwise work that precedes and follows it."""

    root: Tensor
    primitive: Primitive  # the root's, after it has absorbed what precedes it
    # In terms of the primitive's loop and result. A primitive that has no loop has none, and writes `root` itself.
    stores: tuple[Store, ...]

    @property
    def computed(self) -> tuple[Tensor, ...]:
        return self.root, *(store.tensor for store in self.stores)


@dataclass(frozen=True)
class Control:
    """A branch or a loop, with a schedule for each of its regions."""

    flow: Branch | Repeat
    bodies: tuple["Schedule", ...]
    reads: tuple[Tensor, ...]  # what must be in memory before it starts


Step = Group | Readback | Control


@dataclass(frozen=True)
class Schedule:
    region: Region
    steps: tuple[Step, ...]
    narrowed: Mapping[Tensor, DType]  # tensors that memory holds in a shorter type than their own
