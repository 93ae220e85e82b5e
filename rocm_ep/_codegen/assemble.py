"""Assembles one variant of a plan: its checks, its memory and its launches."""

import importlib
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rocm_ep._codegen import skeletons
from rocm_ep._codegen.launch import GENERATORS, Argument, Environment, Fault, Launch
from rocm_ep._codegen.registers import ProgramWriter
from rocm_ep._codegen.weights import Weights
from rocm_ep._plan.program import Op, Program
from rocm_ep._primitives.build import is_constant
from rocm_ep._primitives.dataflow import Dataflow, Readback
from rocm_ep._primitives.tensor import Input, Tensor
from rocm_ep._schedule.steps import Group, Schedule
from rocm_ep._symbolic.checks import Guard
from rocm_ep._symbolic.polynomial import Symbol, leaves
from rocm_ep._toolchain.source import KernelSource

# Importing a skeleton's module declares its generator.
for _module in pkgutil.iter_modules(skeletons.__path__, f"{skeletons.__name__}."):
    importlib.import_module(_module.name)


@dataclass
class Library:
    """What a plan's variants share."""

    kernels: dict[tuple[KernelSource, int, int], int] = field(default_factory=dict)  # by source, threads and LDS
    weights: Weights = field(default_factory=Weights)


def assemble(dataflow: Dataflow, schedule: Schedule, environment: Environment, library: Library) -> Program:
    steps: list[Launch | Readback] = []
    groups = [step for step in schedule.steps if isinstance(step, Group)]
    labels = dict(zip(map(id, groups), dataflow.origins.labels([group.computed for group in groups]), strict=True))
    for step in schedule.steps:
        if isinstance(step, Readback):
            steps.append(step)
        elif step.root.size != 0:
            launches = GENERATORS[type(step.primitive)](environment, step, step.primitive)
            steps += (replace(launch, label=labels[id(step)]) for launch in launches if launch.blocks != 0)
    return _Assembler(dataflow, environment, library).assemble(steps)


def _tensors(step: Launch | Readback) -> list[Tensor]:
    arguments = step.arguments if isinstance(step, Launch) else (step.tensor,)
    return [argument for argument in dict.fromkeys(arguments) if isinstance(argument, Tensor)]


class _Assembler:
    def __init__(self, dataflow: Dataflow, environment: Environment, library: Library) -> None:
        self._dataflow, self._environment, self._library = dataflow, environment, library
        self._program = ProgramWriter(self._load_symbol)
        self._addresses: dict[Tensor | Fault, int] = {}
        self._allocated: set[Tensor] = set()
        self._unchecked = list(dataflow.checks.items)
        self._unread = {symbol for readback in dataflow.readbacks for symbol in readback.symbols}

    def assemble(self, steps: Sequence[Launch | Readback]) -> Program:
        last_use = {tensor: position for position, step in enumerate(steps) for tensor in _tensors(step)}
        self._check()
        for position, step in enumerate(steps):
            if isinstance(step, Launch):
                self._launch(step)
            else:
                self._program.emit(Op.READ, self._address(step.tensor), *map(self._program.symbol, step.symbols))
                self._unread.difference_update(step.symbols)
                self._check()
            for tensor in _tensors(step):
                if last_use[tensor] == position and tensor in self._allocated:
                    self._program.emit(Op.FREE, self._addresses[tensor])
        for output in self._dataflow.outputs:
            self._address(output)  # an empty one has had no launch
        return self._program.finish()

    def _check(self) -> None:
        """Runs each check as soon as its symbols are known, since any launch may rely on it."""
        program, waiting = self._program, []
        for check in self._unchecked:
            shown = () if isinstance(check, Guard) else check.values
            if any(leaves(dim) & self._unread for dim in (check.condition, *shown)):
                waiting.append(check)
            elif isinstance(check, Guard):
                program.emit(Op.GUARD, program.value(check.condition))
            else:
                program.emit(
                    Op.REQUIRE,
                    program.value(check.condition),
                    program.message(check.message),
                    *map(program.value, shown),
                )
        self._unchecked = waiting

    def _load_symbol(self, symbol: Symbol) -> None:
        program = self._program
        if symbol is self._environment.compute_units:
            program.emit(Op.COMPUTE_UNITS, program.symbol(symbol))
        for size in self._dataflow.sizes:
            if size.symbol is symbol:
                program.emit(Op.INPUT_DIM, program.symbol(symbol), size.position, size.axis)
        for elements in self._dataflow.input_elements:
            if symbol in elements.symbols:
                program.emit(Op.READ_INPUT, elements.position, *map(program.symbol, elements.symbols))

    def _launch(self, launch: Launch) -> None:
        kernels, value = self._library.kernels, self._program.value
        kernel = kernels.setdefault((launch.source, launch.threads, launch.lds_bytes), len(kernels))
        self._program.emit(Op.LABEL, self._program.message(launch.label))
        self._program.emit(
            Op.LAUNCH, kernel, value(launch.blocks), value(1), value(1), *map(self._argument, launch.arguments)
        )

    def _argument(self, argument: Argument) -> int:
        if isinstance(argument, Fault) and argument.message is not None:
            return self._program.value(1 + self._program.message(argument.message))
        return self._address(argument) if isinstance(argument, Tensor | Fault) else self._program.value(argument)

    def _address(self, owner: Tensor | Fault) -> int:
        if owner not in self._addresses:
            self._addresses[owner] = (
                self._program.produce(Op.FAULT_WORD) if isinstance(owner, Fault) else self._place(owner)
            )
        return self._addresses[owner]

    def _place(self, tensor: Tensor) -> int:
        program, outputs = self._program, self._dataflow.outputs
        if isinstance(tensor.primitive, Input):
            return program.produce(Op.INPUT, tensor.primitive.position)
        if is_constant(tensor):
            return program.produce(Op.CONSTANT, self._library.weights.add(tensor))
        if tensor in outputs:
            return program.produce(Op.OUTPUT, outputs.index(tensor), *map(program.value, tensor.shape))
        self._allocated.add(tensor)
        return program.produce(Op.ALLOCATE, program.value(tensor.size * self._environment.storage(tensor).itemsize))
