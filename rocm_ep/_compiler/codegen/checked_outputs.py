"""A tuner checks what each GEMM stores, since a model's own outputs can hide an error or magnify a rounding."""

from dataclasses import replace

from rocm_ep._compiler.codegen.launch import Environment
from rocm_ep._compiler.codegen.repeats import outline_of
from rocm_ep._compiler.schedule.steps import Control, Group, Schedule
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._plan.element_types import has_element_type


def with_checked_outputs(schedule: Schedule, criteria: Criteria) -> tuple[Schedule, tuple[int, ...]]:
    """Adds what the first GEMM of each kind stores to the results. Also gives the positions of those to check.

    The model's outputs stand in for what cannot be given out, such as the values within a loop.
    """
    region, controls = schedule.region, [step for step in schedule.steps if isinstance(step, Control)]
    environment = Environment(criteria, region.checks, schedule.narrowed)
    taken = {tensor for control in controls for tensor in control.reads} | schedule.lodgers.keys()
    kinds: dict[object, Group] = {}
    for step in schedule.steps:
        if isinstance(step, Group) and isinstance(step.primitive, Gemm) and step.root.size != 0:
            kinds.setdefault((outline_of(environment, step), step.root.shape), step)
    stored = dict.fromkeys(store.tensor for group in kinds.values() for store in group.stores)
    shown = [tensor for tensor in stored if tensor not in taken and has_element_type(tensor.dtype)]
    checked = dict.fromkeys((*shown, *(region.results if controls or len(shown) < len(stored) else ())))
    results = tuple(dict.fromkeys((*region.results, *checked)))
    return replace(schedule, region=replace(region, results=results)), tuple(map(results.index, checked))
