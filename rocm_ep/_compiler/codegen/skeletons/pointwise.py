"""Elementwise work and index maps."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import Problem, store_width
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives.expression import cost
from rocm_ep._compiler.primitives.tensor import Map
from rocm_ep._compiler.schedule.steps import Group

_THREADS = 256
_MOST_VECTORISED_COST = 256


@generates(Map)
def pointwise(environment: Environment, group: Group, primitive: Map) -> list[Launch]:
    is_light = cost(store.value for store in group.stores) <= _MOST_VECTORISED_COST
    width = widest(group.root.size, store_width(environment, group.stores) if is_light else 1)
    vectors = Flat([primitive.loop[axis] for axis in group.root.order], width)
    problem = Problem(environment, "pointwise.cuh")
    problem.size("vectors", vectors.steps)
    problem.store({vectors.variable: "vector"}, group.stores, vectors.lanes(), None)
    blocks = striding_blocks(vectors.steps, _THREADS)
    return [problem.launch(f"Pointwise<Problem, {_THREADS}>", threads=_THREADS, blocks=blocks)]
