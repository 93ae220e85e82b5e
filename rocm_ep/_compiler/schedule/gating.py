"""Makes a gate the epilogue of its GEMM, where one half of the columns gates the other, as in GEGLU and SwiGLU.

The weights' columns are interleaved, so that a thread holds both sides of each result. Neither reaches memory.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import INT8
from rocm_ep._compiler.primitives.expression import Expression, cost, loads
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Map, Tensor
from rocm_ep._compiler.schedule.fusion import MOST_GROUP_COST
from rocm_ep._compiler.schedule.inversion import reader_of
from rocm_ep._compiler.schedule.steps import Group, Step, Store, reads_of
from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Substitution, Variable


def fuse_gates(steps: Sequence[Step], results: Collection[Tensor], checks: Checks) -> tuple[Step, ...]:
    readers = Counter([*results, *(tensor for step in steps for tensor in set(reads_of(step)))])
    products: dict[Tensor, tuple[int, Group]] = {}
    kept = dict(enumerate(steps))
    for position, step in enumerate(steps):
        if not isinstance(step, Group):
            products.clear()  # nothing moves past a barrier
            continue
        if _may_interleave(step) and readers[step.stores[0].tensor] == 1:
            products[step.stores[0].tensor] = position, step
        for earlier, product in (products[t] for t in step.reads if t in products and isinstance(step.primitive, Map)):
            if (fused := _gated(product, step, checks)) is not None:
                kept[position] = fused
                del kept[earlier]
                break
    return tuple(kept.values())


def _may_interleave(group: Group) -> bool:
    gemm = group.primitive
    if not isinstance(gemm, Gemm) or len(group.stores) != 1 or group.stores[0].mask is not scalar.TRUE:
        return False
    is_plain = not gemm.shape.transposed and gemm.shape.slide is None and gemm.offer is None
    length = count(gemm.columns[-1:])
    return is_plain and gemm.shape.unit.dtype != INT8 and isinstance(length, int) and length % 2 == 0


def _gated(product: Group, gate: Group, checks: Checks) -> Group | None:
    gemm, (store,), reading = product.primitive, product.stores, gate.primitive
    assert isinstance(gemm, Gemm)
    assert isinstance(reading, Map)
    halves = [load for load in loads(item.value for item in gate.stores) if load.detail is store.tensor]
    *outer, column = gemm.columns
    if len(halves) != 2 or not checks.same(2 * count(reading.loop), store.tensor.size):
        return None
    assert isinstance(column.extent, int)
    pair, side = Variable(column.extent // 2), Variable(2)
    columns: list[dict[Factor, Dim]] = [{column: pair.dim + half * pair.extent} for half in (0, 1)]
    elements = [tuple(map(Substitution(at), store.index)) for at in columns]
    for ordered in (halves, halves[::-1]):
        first, second = (reader_of(*both, reading.loop, checks) for both in zip(elements, ordered, strict=True))
        if first is not None and first == second and first.exists is scalar.TRUE:
            break
    else:
        return None

    values = {load: rewrite(store.value, columns[half], first_lane=half) for half, load in enumerate(ordered)}
    point: dict[Factor, Dim] = dict(zip(reading.loop, first.point, strict=True))

    def moved(value: Expression) -> Expression:
        return rewrite(value, point, on_load=lambda load, *_: values.get(load))

    at = Substitution(point)
    stores = tuple(Store(s.tensor, tuple(map(at, s.index)), moved(s.value), moved(s.mask)) for s in gate.stores)
    if cost(item.value for item in stores) > MOST_GROUP_COST:
        return None
    right = rewrite(gemm.right, {column: pair.dim + side.dim * pair.extent})
    paired = replace(gemm, columns=(*outer, pair, side), right=right, is_paired=True)
    return Group(product.root, paired, stores, (*product.fused, gate.root, *gate.fused))
