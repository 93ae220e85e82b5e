"""Generates the launches of a schedule, and of the regions within it."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from rocm_ep._compiler.codegen import skeletons
from rocm_ep._compiler.codegen.launch import Environment, Launch
from rocm_ep._compiler.codegen.repeats import LaunchCache
from rocm_ep._compiler.codegen.skeletons.pointwise import copy
from rocm_ep._compiler.primitives.dataflow import Readback, Repeat, Stack
from rocm_ep._compiler.primitives.dtypes import UINT64
from rocm_ep._compiler.primitives.tensor import MultiOutput, Provided, Tensor
from rocm_ep._compiler.schedule.steps import Control, Copy, Schedule
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.select import Selection
from rocm_ep._compiler.selection.tuning import Label
from rocm_ep._compiler.symbolic.operations import floor_div, select
from rocm_ep._toolchain.source import KernelSource

# Importing a skeleton's module declares its generator.
for _module in pkgutil.iter_modules(skeletons.__path__, f"{skeletons.__name__}."):
    importlib.import_module(_module.name)


@dataclass(frozen=True)
class Growth:
    """Copies a stack's rows so far into larger memory."""

    old: Tensor
    new: Tensor
    launch: Launch


@dataclass(frozen=True)
class Nested:
    control: Control
    bodies: tuple["RegionCode", ...]
    growths: tuple[Growth, ...]  # one for each stack of a loop whose turns are not known in advance


@dataclass(frozen=True)
class AliasedCopy:
    """A copy from an input to an output, which is left out where the caller has bound both to the same memory."""

    copy: Copy
    launch: Launch


@dataclass(frozen=True)
class RegionCode:
    schedule: Schedule
    environment: Environment
    steps: tuple[Launch | AliasedCopy | Readback | Nested, ...]


def generate(schedule: Schedule, selection: Selection, on_source: Callable[[KernelSource], None]) -> RegionCode:
    """`on_source` is given each kernel of a group as soon as it exists, and again each time that it is reused."""
    labels = {root: Label(text) for root, text in schedule.labels(selection.dataflow.origins).items()}
    return _generate(schedule, selection.criteria, labels, on_source)


def _generate(
    schedule: Schedule, criteria: Criteria, labels: Mapping[Tensor, Label], on_source: Callable[[KernelSource], None]
) -> RegionCode:
    environment = Environment(criteria, schedule.region.checks, schedule.narrowed)
    cache = LaunchCache(environment)
    steps: list[Launch | AliasedCopy | Readback | Nested] = []
    for step in schedule.steps:
        if isinstance(step, Readback):
            steps.append(step)
        elif isinstance(step, Control):
            bodies, flow = tuple(_generate(body, criteria, labels, on_source) for body in step.bodies), step.flow
            growths: tuple[Growth, ...] = ()
            if isinstance(flow, Repeat) and flow.turns is None:
                growths = tuple(_growth(flow, stack, bodies[0].environment) for stack in flow.stacks)
            steps.append(Nested(step, bodies, growths))
        elif isinstance(step, Copy):
            (launch,) = (
                cache.launches(step.in_part) if step.in_part else [copy(environment, step.source, step.destination)]
            )
            launch = replace(launch, label=labels[step.destination])
            steps.append(launch if step.aliasing_output is None else AliasedCopy(step, launch))
        elif step.needed != 0 and (step.root.size != 0 or isinstance(step.primitive, MultiOutput)):
            launches = [launch for launch in cache.launches(step) if launch.blocks != 0]
            if step.needed != 1:
                launches = [replace(launch, blocks=select(step.needed, launch.blocks, 0)) for launch in launches]
            for launch in launches:
                on_source(launch.source)
            steps += (launch if launch.label.text else replace(launch, label=labels[step.root]) for launch in launches)
    return RegionCode(schedule, environment, tuple(steps))


def _growth(loop: Repeat, stack: Stack, environment: Environment) -> Growth:
    words = loop.turn.dim * floor_div(stack.row_length * stack.rows.dtype.itemsize, UINT64.itemsize)
    old, new = (Tensor((words,), UINT64, Provided(), (0,)) for _ in range(2))
    return Growth(old, new, copy(environment, old, new))
