"""Generates the launches of a schedule, and of the regions within it."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from rocm_ep._compiler.codegen import skeletons
from rocm_ep._compiler.codegen.launch import GENERATORS, Environment, Launch
from rocm_ep._compiler.codegen.repeats import Generator
from rocm_ep._compiler.primitives.build import stored
from rocm_ep._compiler.primitives.dataflow import Readback, Region, Repeat, Stack
from rocm_ep._compiler.primitives.dtypes import UINT64
from rocm_ep._compiler.primitives.origins import Origins
from rocm_ep._compiler.primitives.tensor import Map, Provided, Tensor
from rocm_ep._compiler.schedule.steps import Control, Group, Schedule, Store
from rocm_ep._compiler.symbolic.indexing import index_of
from rocm_ep._compiler.symbolic.operations import floor_div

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
    blocks: tuple["Block", ...]
    growths: tuple[Growth, ...]  # one for each stack of a loop whose turns are not known in advance


@dataclass(frozen=True)
class Block:
    region: Region
    environment: Environment
    steps: tuple[Launch | Readback | Nested, ...]


def generate(schedule: Schedule, environment: Environment, origins: Origins) -> Block:
    groups = list(_groups(schedule))
    labels = dict(zip(map(id, groups), origins.labels([group.computed for group in groups]), strict=True))
    return _block(schedule, environment, labels)


def _groups(schedule: Schedule) -> Iterator[Group]:
    for step in schedule.steps:
        if isinstance(step, Group):
            yield step
        for body in step.bodies if isinstance(step, Control) else ():
            yield from _groups(body)


def _block(schedule: Schedule, outer: Environment, labels: Mapping[int, str]) -> Block:
    environment = replace(outer, checks=schedule.region.checks, narrowed=schedule.narrowed)
    generator = Generator(environment)
    steps: list[Launch | Readback | Nested] = []
    for step in schedule.steps:
        if isinstance(step, Readback):
            steps.append(step)
        elif isinstance(step, Control):
            blocks, flow = tuple(_block(body, environment, labels) for body in step.bodies), step.flow
            growths: tuple[Growth, ...] = ()
            if isinstance(flow, Repeat) and flow.turns is None:
                growths = tuple(_growth(flow, stack, blocks[0].environment) for stack in flow.stacks)
            steps.append(Nested(step, blocks, growths))
        elif step.root.size != 0:
            launches, nodes = generator.launches(step), "" if environment.tuning.observed else labels[id(step)]
            steps += (replace(launch, label=launch.label or nodes) for launch in launches if launch.blocks != 0)
    return Block(schedule.region, environment, tuple(steps))


def _growth(loop: Repeat, stack: Stack, environment: Environment) -> Growth:
    words = loop.turn.dim * floor_div(stack.row_length * stack.rows.dtype.itemsize, UINT64.itemsize)
    old = Tensor((words,), UINT64, Provided(), (0,))
    new = stored(old)
    copy = new.primitive
    assert isinstance(copy, Map)
    (launch,) = GENERATORS[Map](environment, Group(new, copy, (Store(new, index_of(copy.loop), copy.value),)), copy)
    return Growth(old, new, launch)
