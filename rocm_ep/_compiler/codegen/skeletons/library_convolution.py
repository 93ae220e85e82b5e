"""Calls the vendor's DNN library for a convolution that selection has offered to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rocm_ep._compiler.codegen.launch import Environment, Launch
from rocm_ep._compiler.codegen.skeletons.pointwise import copy, pointwise
from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.expression import Form
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Contraction, Convolution, Evaluation, Map, Packed, Provided, Tensor
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._compiler.selection.matrix_unit import MatrixUnit
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._plan.element_types import ELEMENT_TYPES
from rocm_ep._plan.program import CHANNELS_FIRST


class _Layout(NamedTuple):
    """The library's tensors, each as its axes from the outermost to the innermost."""

    operands: tuple[int, ...]  # of N, C, H, W and of K, C, R, S
    result: tuple[int, ...]  # of the image, row, column, group and filter
    flag: int  # for the CONVOLVE instruction


_CHANNELS_LAST = _Layout(operands=(0, 2, 3, 1), result=(0, 1, 2, 3, 4), flag=0)
_CHANNELS_FIRST = _Layout(operands=(0, 1, 2, 3), result=(0, 3, 4, 1, 2), flag=CHANNELS_FIRST)


def with_library(environment: Environment, group: Group, primitive: Gemm, own: Sequence[Launch]) -> list[Launch]:
    """`own` are our kernel's launches, of which one is not empty. They stay, for other shapes and for a failure."""
    offer, convolution, unit = primitive.offer, primitive.convolution, primitive.shape.unit
    if offer is None or convolution is None or not _suits(environment, group, primitive, unit):
        return list(own)
    launches = [replace(launch, label=offer.own_label) if offer.own_label.text else launch for launch in own]
    if offer.condition == 0:
        return launches
    theirs = _library_launches(environment, group, primitive, convolution, unit, offer.condition)
    wanted = (replace(launch, blocks=dims.select(offer.condition, launch.blocks, 0)) for launch in theirs)
    return [*(replace(launch, label=offer.label) for launch in wanted), *launches]


def _suits(environment: Environment, group: Group, primitive: Contraction, unit: MatrixUnit) -> bool:
    """The library's result has its operands' type, which must lose nothing that is kept."""
    assert primitive.convolution is not None
    x, w = primitive.convolution.x, primitive.convolution.w
    is_read_whole = any(factor.form is Form.LOAD and factor.detail is x for factor in primitive.factors)
    keeps_precision = group.root.dtype == unit.dtype or all(
        environment.storage(store.tensor) == unit.dtype for store in group.stores
    )
    return is_read_whole and environment.storage(x) == unit.dtype and keeps_precision and is_constant(w)


def _library_launches(
    environment: Environment,
    group: Group,
    primitive: Contraction,
    convolution: Convolution,
    unit: MatrixUnit,
    wanted: Dim,
) -> list[Launch]:
    """A copy of the input if its layout is another, and the elementwise work that our own kernel would have fused.

    The library's call comes just before the last.
    """
    layout = _CHANNELS_LAST if environment.target.dnn_channels_last else _CHANNELS_FIRST
    x, w, root, loop = convolution.x, convolution.w, group.root, primitive.loop
    before = []
    if x.order != layout.operands:
        x = Tensor(x.shape, unit.dtype, Provided(), layout.operands)
        before.append(copy(environment, convolution.x, x))
    taps = new_variables(w.shape)
    packing = Packed(taps[:1], tuple(taps[axis] for axis in layout.operands[1:]), read(w, index_of(taps)))
    weights = Tensor((w.shape[0], w.shape[1] * w.shape[2] * w.shape[3]), unit.dtype, packing, (0, 1))
    y = Tensor(root.shape, unit.dtype, Provided(), layout.result)
    result = read(y, index_of(loop))
    stores = tuple(replace(store, value=rewrite(store.value, result=result)) for store in group.stores)
    finishing = Map(loop, result, Evaluation.STORED)
    (launch,) = pointwise(environment, Group(root, finishing, stores), finishing)
    format_ = ELEMENT_TYPES[unit.dtype] + layout.flag
    operands = (wanted, x, weights, y, format_, *convolution.geometry, *x.shape, *w.shape)
    return [*before, replace(launch, convolution=operands)]
