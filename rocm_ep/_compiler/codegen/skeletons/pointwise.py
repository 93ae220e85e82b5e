"""Elementwise work, index maps and updates."""

from collections.abc import Sequence
from typing import NamedTuple

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import Bindings, ProblemWriter, store_width
from rocm_ep._compiler.codegen.transposition import in_patches
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives.expression import Expression, Form, cost
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Evaluation, Loop, Map, Retained, Tensor, Update
from rocm_ep._compiler.schedule.steps import Bundle, Group, Store
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.symbolic.indexing import count, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, total

_THREADS = 256
_MOST_VECTORISED_COST = 256


class _Work(NamedTuple):
    """A thread takes one of the vectors."""

    vectors: Flat
    stores: Sequence[Store]
    lanes: Sequence[Bindings]


@generates(Map)
@generates(Update)
def pointwise(environment: Environment, group: Group, primitive: Map | Update) -> list[Launch]:
    problem, (vectors, stores, lanes) = ProblemWriter(environment, "pointwise.cuh"), _work_of(environment, group)
    problem.size("vectors", vectors.steps)
    problem.store({vectors.variable: "vector"}, stores, lanes, None)
    return [_launch(problem, vectors.steps)]


@generates(Bundle)
def bundle(environment: Environment, group: Group, primitive: Bundle) -> list[Launch]:
    problem, hooks = ProblemWriter(environment, "pointwise.cuh"), dict[str, Dim]()
    for place, member in enumerate(primitive.groups):
        vectors, stores, lanes = _work_of(environment, member)
        problem.store({vectors.variable: "vector"}, stores, lanes, None, f"store{place}")
        hooks[f"store{place}"] = vectors.steps
    problem.size("vectors", total(hooks.values()))
    problem.end_to_end("store", hooks)
    return [_launch(problem, total(hooks.values()))]


@generates(Retained)
def retained(environment: Environment, group: Group, primitive: Retained) -> list[Launch]:
    return [_filled(environment, group.root, primitive.loop, primitive.value)]


def copy(environment: Environment, source: Tensor, destination: Tensor) -> Launch:
    loop = new_variables(source.shape)
    return _filled(environment, destination, loop, read(source, index_of(loop)))


def _filled(environment: Environment, tensor: Tensor, loop: Loop, value: Expression) -> Launch:
    primitive = Map(loop, value, Evaluation.STORED)
    group = Group(tensor, primitive, (Store(tensor, index_of(loop), value),))
    return pointwise(environment, group, primitive)[0]


def _work_of(environment: Environment, group: Group) -> _Work:
    if isinstance(primitive := group.primitive, Update):
        return _updating(environment, group, primitive)
    assert isinstance(primitive, Map)
    is_light = cost(store.value for store in group.stores) <= _MOST_VECTORISED_COST
    loop, limit = [primitive.loop[axis] for axis in group.root.order], store_width(environment, group.stores)
    if is_light and (patches := in_patches(loop, group.stores, limit)) is not None:
        return _Work(patches[0], group.stores, patches[1])
    vectors = Flat(loop, widest(group.root.size, limit if is_light else 1))
    return _Work(vectors, group.stores, vectors.lanes())


def _updating(environment: Environment, group: Group, primitive: Update) -> _Work:
    """A thread for each vector that is written, however large the tensor is."""
    width = store_width(environment, [Store(group.root, (), primitive.value)])
    vectors = Flat(primitive.loop, widest(count(primitive.loop[-1:]), width))
    stores = []
    for bindings in vectors.lanes():
        if (place := rewrite(primitive.place, bindings)).form is Form.LOAD:  # else its mask is false
            stores.append(Store(group.root, place.dims, rewrite(primitive.value, bindings), place.operands[0]))
    return _Work(vectors, stores, [{}])


def _launch(problem: ProblemWriter, vectors: Dim) -> Launch:
    blocks = striding_blocks(vectors, _THREADS)
    return problem.launch(f"Pointwise<Problem, {_THREADS}>", SimpleLoop.POINTWISE, threads=_THREADS, blocks=blocks)
