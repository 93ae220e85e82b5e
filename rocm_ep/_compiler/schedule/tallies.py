"""Has a GEMM take the partial sums of the GroupNorm that follows it, while a tile is still in LDS.

That needs each tile to be one part of one image, which may depend on the sizes. So the sums' own kernel stays.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dataflow import Readback
from rocm_ep._compiler.primitives.dtypes import FLOAT32, DType
from rocm_ep._compiler.primitives.expression import Form
from rocm_ep._compiler.primitives.tensor import Provided, Tensor
from rocm_ep._compiler.schedule.steps import Control, Group, Step, Store, Tally
from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._compiler.selection.moments import PART_UNIT, TALLY_WIDTH, PartSums, can_tally
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import bind_flat, count, extents, flatten, index_of, unflatten
from rocm_ep._compiler.symbolic.polynomial import Dim, Substitution, Variable, common_divisor


def tally_in_gemms(steps: Sequence[Step], narrowed: Mapping[Tensor, DType]) -> tuple[Step, ...]:
    result, stored = list(steps), dict[Tensor, tuple[int, Store]]()
    for position, step in enumerate(steps):
        if not isinstance(step, Group):
            stored.clear()  # before a barrier, the sums' sizes may not be known
        elif isinstance(step.primitive, Gemm):
            stored |= {store.tensor: (position, store) for store in step.stores if store.mask is scalar.TRUE}
        elif isinstance(sums := step.primitive, PartSums) and sums.element.form is Form.LOAD:
            if (found := stored.get(sums.element.detail)) is None or step.written != (step.root,):
                continue
            earlier, store = found
            rounded = scalar.cast(store.value, narrowed.get(store.tensor, store.tensor.dtype))
            if pair := _tallying(result[earlier], replace(store, value=rounded), step, sums):
                result[earlier], result[position] = pair
    return tuple(result)


def shared_sums(steps: Sequence[Step]) -> dict[Tensor, Tensor]:
    """Lodges partial sums in one tensor, each after the last is spent. Apart, they would split the arena's gaps.

    That tensor is allocated first of all, so only the steps before any barrier can use it.
    """
    early = itertools.takewhile(lambda step: not isinstance(step, Readback | Control), steps)
    groups = [step for step in early if isinstance(step, Group)]
    first = {group.tally.sums.tensor: position for position, group in enumerate(groups) if group.tally}
    if not first:
        return {}
    last = {tensor: position for position, group in enumerate(groups) for tensor in group.reads}
    sharing, busy_until = list[Tensor](), -1
    for position, group in enumerate(groups):
        sums = group.root
        is_plain = isinstance(group.primitive, PartSums) and group.written == (sums,) and sums.dtype == FLOAT32
        if is_plain and sums in last and first.get(sums, position) > busy_until:
            sharing.append(sums)
            busy_until = last[sums]
    size: Dim = 0
    for own in dict.fromkeys(sums.size for sums in sharing):
        size = dims.maximum(size, own)
    return dict.fromkeys(sharing, Tensor((size,), FLOAT32, Provided(), (0,)))


def _tallying(producer: Step, store: Store, group: Group, sums: PartSums) -> tuple[Group, Group] | None:
    assert isinstance(producer, Group)
    gemm = producer.primitive
    assert isinstance(gemm, Gemm)
    if producer.tally or gemm.offer or gemm.is_paired or gemm.shape.unit.sum_type != FLOAT32:
        return None
    if group.root.dtype != FLOAT32 or not _lie_alike(gemm, store, sums):
        return None
    _, *images, _, _ = sums.loop
    are_whole = dims.any_of([dims.equal(count(images), 1), dims.equal(dims.mod(sums.length, PART_UNIT), 0)])
    fits = dims.all_of([are_whole, dims.equal(count(sums.terms), PART_UNIT)])
    takes = dims.any_of(chosen for choice, chosen in gemm.tilings if can_tally(choice))
    if (is_done := dims.all_of([takes, fits])) == 0:
        return None

    tile_row, column = Variable(dims.ceil_div(gemm.shape.rows, PART_UNIT)), Variable(2 * gemm.shape.columns)
    image, part = unflatten(tile_row.dim, (count(images), dims.ceil_div(sums.length, PART_UNIT)))
    index = (part, *unflatten(image, extents(images)), *unflatten(column.dim, (gemm.shape.columns, 2)))
    tally = Store(group.root, index, scalar.result(FLOAT32), scalar.condition(fits))
    return replace(producer, tally=Tally(store.value, tile_row, column, tally)), replace(group, needed=1 - is_done)


def _lie_alike(gemm: Gemm, store: Store, sums: PartSums) -> bool:
    """Whether the GEMM's rows are the pixels of one image after another, and its columns the channels."""
    (part, *images, channel, _), (offset,), shape = sums.loop, sums.terms, gemm.shape
    if (shape.batch, shape.rows, shape.columns) != (1, count(images) * sums.length, channel.extent):
        return False
    row, column = Variable(shape.rows), Variable(shape.columns)
    at = Substitution(bind_flat(gemm.rows, row.dim) | bind_flat(gemm.columns, column.dim))
    pixel = flatten(index_of(images), extents(images)) * sums.length + part.dim * offset.extent + offset.dim
    return (
        common_divisor(shape.columns) % TALLY_WIDTH == 0
        and store.tensor.offset(tuple(map(at, store.index))) == row.dim * shape.columns + column.dim
        and store.tensor.offset(sums.element.dims) == pixel * shape.columns + channel.dim
    )
