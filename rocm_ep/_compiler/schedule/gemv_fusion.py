"""Hands a GEMV the work of its neighbours, which for a few rows is not worth a launch.

A GEMV normalises its own row, and multiplies it by two matrices where one result is only needed with the other, as in a
gated layer. Whether a GEMM takes its GEMV may depend on a size, so the neighbours stay in the schedule for the tiles.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT8
from rocm_ep._compiler.primitives.expression import Expression, Form, loads
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Normalization, Normalizer, Tensor
from rocm_ep._compiler.schedule.steps import Group, Step, reads_of
from rocm_ep._compiler.selection.codes import find_codes
from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._compiler.selection.gemv import LONGEST_SEGMENT
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import extents, index_of
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Substitution, variables


def fuse_into_gemvs(steps: Sequence[Step], results: Container[Tensor]) -> tuple[Step, ...]:
    gemvs = {place: step for place, step in enumerate(steps) if isinstance(step, Group) and _may_be_gemv(step)}
    if not gemvs:
        return tuple(steps)
    readers: defaultdict[Tensor, set[int]] = defaultdict(set)
    for place, step in enumerate(steps):
        for tensor in reads_of(step):
            readers[tensor].add(place)

    def gemvs_after(group: Group) -> list[int]:
        """The readers of its one result, if all may be GEMVs."""
        if len(group.stores) != 1 or group.stores[0].tensor in results or group.stores[0].mask is not scalar.TRUE:
            return []
        places = readers[group.stores[0].tensor]
        return sorted(places) if places <= gemvs.keys() else []

    changed: dict[int, Group] = {}
    for place, step in enumerate(steps):
        if isinstance(step, Group) and isinstance(step.primitive, Normalization):
            takers = {later: taker for later in gemvs_after(step) if (taker := _normalizing(gemvs[later], step))}
            if takers and len(takers) == len(gemvs_after(step)):
                gemvs |= takers
                changed[place] = replace(step, needed=1 - dims.all_of(_gemm(t).takes_gemv for t in takers.values()))
    for place in sorted(gemvs):
        first, after = gemvs[place], gemvs_after(gemvs[place])
        if len(after) == 1 and (second := _twinned(gemvs[after[0]], first)):
            gemvs |= {place: replace(first, primitive=replace(_gemm(first), is_twin=True)), after[0]: second}
    changed |= gemvs
    return tuple(changed.get(place, step) for place, step in enumerate(steps))


def _may_be_gemv(group: Group) -> bool:
    gemm = group.primitive
    return isinstance(gemm, Gemm) and gemm.shape.unit.dtype != INT8 and gemm.takes_gemv != 0 and gemm.offer is None


def _gemm(group: Group) -> Gemm:
    assert isinstance(group.primitive, Gemm)
    return group.primitive


def _taking(group: Group, gemm: Gemm, other: Group) -> Group:
    """If `other` will never run, its nodes are this group's."""
    taken = (other.root, *other.fused) if gemm.takes_gemv == 1 else ()
    return replace(group, primitive=gemm, fused=tuple(dict.fromkeys((*taken, *group.fused))))


def _normalizing(group: Group, earlier: Group) -> Group | None:
    gemm, norm, (store,) = _gemm(group), earlier.primitive, earlier.stores
    assert isinstance(norm, Normalization)
    left, depth = gemm.left, gemm.shape.depth
    if norm.normalizer not in (Normalizer.STANDARDIZE, Normalizer.ROOT_MEAN_SQUARE) or norm.value.dtype != FLOAT32:
        return None
    if not isinstance(depth, int) or not 0 < depth <= LONGEST_SEGMENT or depth % gemm.shape.unit.chunk:
        return None
    if [
        load for load in loads([left, gemm.right, *(s.value for s in group.stores)]) if load.detail is store.tensor
    ] != [left]:
        return None
    if left.operands[0] is not scalar.TRUE or not _are_same(store.index, index_of(norm.loop), store.tensor):
        return None
    bindings: dict[Factor, Dim] = dict(zip(norm.loop, left.dims, strict=True))
    is_along_depth = [bindings[column] for column in norm.columns] == [*index_of(gemm.depth)]
    if not is_along_depth or extents(norm.columns) != extents(gemm.depth):
        return None
    if any(variables(bindings[row]) & {*gemm.depth} for row in norm.rows):
        return None
    source, rescaled = (rewrite(value, bindings) for value in (norm.value, store.value))
    taker = replace(gemm, normalizer=norm.normalizer, epsilon=norm.epsilon, source=source, rescaled=rescaled)
    return _taking(group, taker, earlier)


def _twinned(group: Group, earlier: Group) -> Group | None:
    second, first, (store,) = _gemm(group), _gemm(earlier), earlier.stores
    if any(gemm.twin or gemm.is_paired for gemm in (first, second)):
        return None
    if first.shape != second.shape or first.takes_gemv != second.takes_gemv:
        return None
    loops = [(gemm.batch, gemm.rows, gemm.columns, gemm.depth) for gemm in (first, second)]
    if [*map(extents, loops[0])] != [*map(extents, loops[1])] or _kind_of_weights(first) != _kind_of_weights(second):
        return None
    bindings: Mapping[Factor, Dim] = dict.fromkeys(first.loop, 0) | {
        old: new.dim for olds, news in zip(*loops, strict=True) for old, new in zip(olds, news, strict=True)
    }
    if not _is_same_load(rewrite(first.left, bindings), second.left):
        return None
    uses = [
        load for load in loads([*second.expressions, *(s.value for s in group.stores)]) if load.detail is store.tensor
    ]
    if len(uses) != 1 or uses[0] in second.loads or uses[0].operands[0] is not scalar.TRUE:
        return None
    if not _are_same(uses[0].dims, tuple(map(Substitution(bindings), store.index)), store.tensor):
        return None
    twin, value = (rewrite(value, bindings) for value in (first.right, store.value))
    return _taking(group, replace(second, twin=twin, twin_value=value, twin_load=uses[0]), earlier)


def _kind_of_weights(gemm: Gemm) -> object:
    codes = find_codes(gemm.right, gemm.depth, gemm.shape.unit.dtype)
    return codes and (codes.bits, codes.length, codes.suit_bytes)


def _is_same_load(a: Expression, b: Expression) -> bool:
    if a.form is not Form.LOAD or (a.detail, a.operands) != (b.detail, b.operands):
        return a is b
    return _are_same(a.dims, b.dims, a.detail)


def _are_same(a: Sequence[Dim], b: Sequence[Dim], tensor: Tensor) -> bool:
    """As indices of the tensor."""
    return len(a) == len(b) and all(x == y or size == 1 for x, y, size in zip(a, b, tensor.shape, strict=True))
