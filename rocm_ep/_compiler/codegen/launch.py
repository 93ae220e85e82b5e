"""What generating a group's kernels takes, and what it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rocm_ep._base.targets import Target
from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.primitives.tensor import Primitive, Tensor
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.main_loops import MainLoop
from rocm_ep._compiler.selection.tuning import Label
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._toolchain.source import KernelSource


@dataclass(frozen=True)
class Environment:
    """What the kernels of one region share."""

    criteria: Criteria
    checks: Checks
    narrowed: Mapping[Tensor, DType]

    @property
    def target(self) -> Target:
        return self.criteria.target

    def storage(self, tensor: Tensor) -> DType:
        return self.narrowed.get(tensor, tensor.dtype)


@dataclass(frozen=True)
class Fault:
    """The number by which a kernel reports this message; with no message, the address that it reports to."""

    message: str | None = None


@dataclass(frozen=True)
class Counters:
    """The address of the plan's counters, which kernels find zero and leave zero."""


# A tensor stands for its address. The plan allocates it before the first launch that names it.
Argument = Dim | Tensor | Fault | Counters


@dataclass(frozen=True)
class Launch:
    source: KernelSource
    threads: int
    lds_bytes: int
    blocks: Dim  # none where another tiling is chosen
    arguments: tuple[Argument, ...]
    assumes: tuple[Dim, ...] = ()  # the guards that its source relies on
    label: Label = field(default_factory=Label)  # names the nodes whose work it does
    convolution: tuple[Argument, ...] = ()  # the operands of a CONVOLVE instruction that comes just before it
    main_loop: MainLoop | None = None  # a user's kernel has none


LaunchGenerator = Callable[[Environment, Group, Any], Sequence[Launch]]
_Function = TypeVar("_Function", bound=LaunchGenerator)

GENERATORS: dict[type[Primitive], LaunchGenerator] = {}


def generates(kind: type[Primitive]) -> Callable[[_Function], _Function]:
    """Declares the function that makes the launches of a group with this primitive."""

    def declare(generator: _Function) -> _Function:
        GENERATORS[kind] = generator
        return generator

    return declare
