"""Sequences and optionals, as the tensors that hold them. They exist only during lowering."""

from collections.abc import Iterator
from dataclasses import dataclass

from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.polynomial import Dim


@dataclass(frozen=True, eq=False)
class Listed:
    """A sequence whose length the compiler knows. It costs nothing at run time, and its elements may differ in rank."""

    dtype: DType
    items: tuple[Tensor, ...] = ()

    @property
    def length(self) -> int:
        return len(self.items)


@dataclass(frozen=True, eq=False)
class Stacked:
    """A sequence of any length, with its elements along the first axis of one tensor, padded to one shape."""

    rows: Tensor
    sizes: tuple[Tensor | None, ...]  # for each axis of an element: its int64 size in each, or None if none is padded

    @property
    def dtype(self) -> DType:
        return self.rows.dtype

    @property
    def length(self) -> Dim:
        return self.rows.shape[0]

    @property
    def padded_shape(self) -> tuple[Dim, ...]:
        return self.rows.shape[1:]


@dataclass(frozen=True, eq=False)
class Appended:
    """A sequence within a loop that so far only adds to its end. The earlier elements are not at hand."""

    slot: object  # stands for the loop's carried value
    earlier: Dim  # how many elements it had as the turn began
    added: Listed | Stacked
    latest: "Value | None" = None  # the last of the earlier elements, as an optional, if the loop carries that

    @property
    def dtype(self) -> DType:
        return self.added.dtype

    @property
    def length(self) -> Dim:
        return self.earlier + self.added.length


TensorSequence = Listed | Stacked | Appended


@dataclass(frozen=True, eq=False)
class Maybe:
    """An optional that may be empty. One that is known to hold a value is just that value."""

    present: Dim
    value: Tensor | TensorSequence | None  # None if it is known to be empty


Value = Tensor | TensorSequence | Maybe


def tensors_in(value: Value | None) -> Iterator[Tensor]:
    """Those that hold its elements."""
    match value:
        case Tensor():
            yield value
        case Listed():
            yield from value.items
        case Stacked():
            yield value.rows
        case Appended():
            yield from tensors_in(value.added)
        case Maybe():
            yield from tensors_in(value.value)
