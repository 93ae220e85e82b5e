"""Calls the vendor's DNN library for a convolution that selection has offered to it."""

from collections.abc import Sequence
from dataclasses import replace

from rocm_ep._compiler.codegen.launch import Environment, Launch
from rocm_ep._compiler.codegen.skeletons.pointwise import pointwise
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


def with_library(environment: Environment, group: Group, primitive: Gemm, own: Sequence[Launch]) -> list[Launch]:
    """`own` are our kernel's launches, of which one is not empty. They stay, for other shapes and for a failure."""
    offer, convolution, unit = primitive.offer, primitive.convolution, primitive.shape.unit
    if offer is None or convolution is None or not _suits(environment, group, primitive, unit):
        return list(own)
    launches = [replace(launch, label=offer.own_label) if offer.own_label.text else launch for launch in own]
    if offer.condition != 0:
        finishing = _finishing(environment, group, primitive, convolution, unit, offer.condition)
        launches.insert(0, replace(finishing, label=offer.label))
    return launches


def _suits(environment: Environment, group: Group, primitive: Contraction, unit: MatrixUnit) -> bool:
    """The library reads channels last, and its result has its operands' type, which must lose nothing that is kept."""
    assert primitive.convolution is not None
    x, w = primitive.convolution.x, primitive.convolution.w
    is_read_whole = any(factor.form is Form.LOAD and factor.detail is x for factor in primitive.factors)
    keeps_precision = group.root.dtype == unit.dtype or all(
        environment.storage(store.tensor) == unit.dtype for store in group.stores
    )
    in_memory = x.order == (0, 2, 3, 1) and environment.storage(x) == unit.dtype
    return is_read_whole and in_memory and keeps_precision and is_constant(w)


def _finishing(
    environment: Environment,
    group: Group,
    primitive: Contraction,
    convolution: Convolution,
    unit: MatrixUnit,
    wanted: Dim,
) -> Launch:
    """The elementwise work that our own kernel would have fused, with the library's call before it."""
    x, w, root, loop = convolution.x, convolution.w, group.root, primitive.loop
    filters, channel, row, column = new_variables(w.shape)
    packing = Packed((filters,), (row, column, channel), read(w, index_of((filters, channel, row, column))))
    weights = Tensor((w.shape[0], w.shape[1] * w.shape[2] * w.shape[3]), unit.dtype, packing, (0, 1))
    y = Tensor(root.shape, unit.dtype, Provided(), root.order)
    result = read(y, index_of(loop))
    stores = tuple(replace(store, value=rewrite(store.value, result=result)) for store in group.stores)
    copy = Map(loop, result, Evaluation.STORED)
    (launch,) = pointwise(environment, Group(root, copy, stores), copy)
    operands = (wanted, x, weights, y, ELEMENT_TYPES[unit.dtype], *convolution.geometry, *x.shape, *w.shape)
    return replace(launch, blocks=dims.select(wanted, launch.blocks, 0), convolution=operands)
