"""A kernel's parameters. Sizes and constants are passed in, so that layers that differ only in those share a kernel."""

import re
from dataclasses import dataclass

from rocm_ep._compiler.codegen.launch import Argument, Environment, Fault
from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.dtypes import C_NAMES
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, ceiling, never_negative

# Leaves room for a tile's overhang and a grid's stride.
_LARGEST_NARROW_INDEX = 1 << 30
_FROM_WORD = {"float": "bit_cast<float>(static_cast<u32>({}))", "double": "bit_cast<double>({})"}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # as a member of the Problem
    argument: Argument
    is_exclusive: bool = True  # nothing else writes a pointer's memory while the kernel is resident

    @property
    def is_pointer(self) -> bool:
        return self.type.endswith("*")

    @property
    def declaration(self) -> str:
        """The entry point is outside our namespace, where the element types (f16, i8 and so on) are."""
        if not self.is_pointer:
            return f"long long {self.name}"
        return (
            re.sub(r"\b([a-z]+[0-9]\w*)\b", r"rocm_ep::\1", self.type)
            + f" {'__restrict__ ' * self.is_exclusive}{self.name}"
        )

    @property
    def initializer(self) -> str:
        return (
            self.name
            if self.is_pointer
            else _FROM_WORD.get(self.type, f"static_cast<{self.type}>({{}})").format(self.name)
        )


class Parameters:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.items: list[Parameter] = []
        self.headers = {"math.cuh": None}
        self._pointers: dict[Argument, str] = {}
        self._written: set[Tensor] = set()
        self._indices: dict[Dim, None] = {}

    def add(self, type_name: str, argument: Argument, name: str | None = None, *, exclusive: bool = True) -> str:
        self.items.append(Parameter(name or f"p{len(self.items)}", type_name, argument, exclusive))
        return self.items[-1].name

    def pointer(self, tensor: Tensor, *, written: bool = False, name: str | None = None) -> str:
        """A kernel may read one part of a tensor and write another."""
        if tensor not in self._pointers or (written and tensor not in self._written):
            element = C_NAMES[self.environment.storage(tensor)]
            # The compiler would move a load of memory that it takes for constant to before await_inputs().
            exclusive = written or is_constant(tensor) or not self.environment.target.starts_early
            type_name = f"{element}*" if written else f"const {element}*"
            self._pointers[tensor] = self.add(type_name, tensor, name, exclusive=exclusive)
            self.must_fit(tensor.size)
        if written:
            self._written.add(tensor)
        return self._pointers[tensor]

    def fault_word(self) -> str:
        if Fault() not in self._pointers:
            self._pointers[Fault()] = self.add("i32*", Fault())
        return self._pointers[Fault()]

    def must_fit(self, dim: Dim) -> None:
        """Offsets may wrap round on the way to their value. Whatever is compared or divided may not."""
        self._indices[dim] = None

    def narrowing_guards(self) -> tuple[Dim, ...] | None:
        """What 32-bit indices rely on, which is now assumed; None if they must have 64 bits."""
        signed = (-dim for dim in self._indices if not never_negative(dim))
        fits = dict.fromkeys(dims.at_least(_LARGEST_NARROW_INDEX, ceiling(dim)) for dim in (*self._indices, *signed))
        return tuple(fits) if self.environment.checks.assume(*fits, of_data=True) else None
