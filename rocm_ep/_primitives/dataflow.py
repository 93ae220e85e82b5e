"""A partition after lowering: tensors that refer to each other, and where each symbol's value comes from."""

from dataclasses import dataclass

from rocm_ep._primitives.origins import Origins
from rocm_ep._primitives.tensor import Tensor
from rocm_ep._symbolic.checks import Checks
from rocm_ep._symbolic.polynomial import Symbol


@dataclass(frozen=True)
class InputSize:
    symbol: Symbol
    position: int
    axis: int


@dataclass(frozen=True)
class InputElements:
    """The first elements of an input."""

    position: int
    symbols: tuple[Symbol, ...]


@dataclass(frozen=True)
class Readback:
    """The elements of a stored int64 tensor, which the plan must wait for."""

    tensor: Tensor
    symbols: tuple[Symbol, ...]


@dataclass(frozen=True)
class Dataflow:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]  # each is stored, row-major, and is no other output
    sizes: tuple[InputSize, ...]
    input_elements: tuple[InputElements, ...]
    readbacks: tuple[Readback, ...]
    checks: Checks
    origins: Origins
