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
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import bind_flat, count, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, common_divisor, total

_THREADS = 256
_MOST_VECTORISED_COST = 256
_FEWEST_ELEMENTS_FOR_A_TAIL = 1 << 16


class _Work(NamedTuple):
    """A thread takes one of the vectors."""

    vectors: Flat
    stores: Sequence[Store]
    lanes: Sequence[Bindings]


@generates(Map)
@generates(Update)
def pointwise(environment: Environment, group: Group, primitive: Map | Update) -> list[Launch]:
    return [_end_to_end(environment, _work_of(environment, group))]


@generates(Bundle)
def bundle(environment: Environment, group: Group, primitive: Bundle) -> list[Launch]:
    return [_end_to_end(environment, [work for member in primitive.groups for work in _work_of(environment, member)])]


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


def _work_of(environment: Environment, group: Group) -> list[_Work]:
    if isinstance(primitive := group.primitive, Update):
        return [_updating(environment, group, primitive)]
    assert isinstance(primitive, Map)
    is_light = cost(store.value for store in group.stores) <= _MOST_VECTORISED_COST
    loop, limit = [primitive.loop[axis] for axis in group.root.order], store_width(environment, group.stores)
    if is_light and (patches := in_patches(loop, group.stores, limit)) is not None:
        return [_Work(patches[0], group.stores, patches[1])]
    size = group.root.size
    vectors = Flat(loop, widest(size, limit if is_light else 1))
    if not is_light or 2 * vectors.width >= limit or not _may_be_large(size):
        return [_Work(vectors, group.stores, vectors.lanes())]
    # With one short load in flight, a thread would mostly wait. So only the last few elements go singly.
    whole, rest = Flat([Variable(dims.floor_div(size, limit))]), Flat([Variable(dims.mod(size, limit))])
    lanes = [bind_flat(loop, whole.position(0) * limit + lane) for lane in range(limit)]
    last = bind_flat(loop, whole.steps * limit + rest.position(0))
    return [_Work(whole, group.stores, lanes), _Work(rest, group.stores, [last])]


def _may_be_large(size: Dim) -> bool:
    """Free sizes alone are usually those of a mask, or of other bookkeeping that is not worth a longer compile."""
    return size >= _FEWEST_ELEMENTS_FOR_A_TAIL if isinstance(size, int) else common_divisor(size) > 1


def _end_to_end(environment: Environment, works: Sequence[_Work]) -> Launch:
    problem, vectors = ProblemWriter(environment, "pointwise.cuh"), total(work.vectors.steps for work in works)
    problem.size("vectors", vectors)
    names = [f"store{place}" for place in range(len(works))] if len(works) > 1 else ["store"]
    for name, work in zip(names, works, strict=True):
        problem.store({work.vectors.variable: "vector"}, work.stores, work.lanes, None, name)
    if len(works) > 1:
        problem.end_to_end("store", {name: work.vectors.steps for name, work in zip(names, works, strict=True)})
    blocks = striding_blocks(vectors, _THREADS)
    return problem.launch(f"Pointwise<Problem, {_THREADS}>", SimpleLoop.POINTWISE, threads=_THREADS, blocks=blocks)


def _updating(environment: Environment, group: Group, primitive: Update) -> _Work:
    """A thread for each vector that is written, however large the tensor is."""
    width = store_width(environment, [Store(group.root, (), primitive.value)])
    vectors = Flat(primitive.loop, widest(count(primitive.loop[-1:]), width))
    stores = []
    for bindings in vectors.lanes():
        if (place := rewrite(primitive.place, bindings)).form is Form.LOAD:  # else its mask is false
            stores.append(Store(group.root, place.dims, rewrite(primitive.value, bindings), place.operands[0]))
    return _Work(vectors, stores, [{}])
