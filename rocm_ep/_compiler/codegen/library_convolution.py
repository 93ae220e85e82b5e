"""Offers a convolution to the vendor's DNN library, for exactly the shapes where a tuner found that faster."""

from collections.abc import Sequence
from dataclasses import replace

from rocm_ep._compiler.codegen.launch import Environment, Launch
from rocm_ep._compiler.codegen.matrix import MatrixUnit
from rocm_ep._compiler.codegen.skeletons.pointwise import pointwise
from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.expression import Form
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Contraction, Convolution, Map, Packed, Placement, Provided, Tensor
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._compiler.tuning_file import CONVOLUTION, DEFAULT, LIBRARY, SIZE_LIMIT
from rocm_ep._plan.element_types import ELEMENT_TYPES


def with_library(
    environment: Environment, group: Group, primitive: Contraction, unit: MatrixUnit, own: Sequence[Launch]
) -> list[Launch]:
    """`own` are our kernel's launches, of which one is not empty. They stay, for other shapes and for a failure."""
    tuning, convolution = environment.tuning, primitive.convolution
    if convolution is None or not _suits(environment, group, primitive, unit):
        return [replace(launch, label="", label_value=None) for launch in own] if tuning.convolutions else list(own)
    x, w = convolution.x, convolution.w
    numbers = (*w.shape, *convolution.geometry)
    key = " ".join(map(str, (CONVOLUTION, unit.dtype.name, unit.atom.name, *numbers)))
    sizes = (x.shape[0], *x.shape[2:])
    batch, height, width = (dims.minimum(size, SIZE_LIMIT) for size in sizes)
    shape = (batch * SIZE_LIMIT + height) * SIZE_LIMIT + width

    def labelled(launch: Launch, way: str) -> Launch:
        return replace(launch, label=f"{key}|{{}}|{way}", label_value=shape) if tuning.convolutions else launch

    winners = [winner for winner in tuning.winners.get(key, ()) if winner.tiling == LIBRARY]
    is_tuned = dims.any_of(dims.equal(shape, dims.clamp(shape, won.fewest_rows, won.most_rows)) for won in winners)
    in_range = (dims.equal(size, dims.clamp(size, 1, SIZE_LIMIT - 1)) for size in sizes)
    wanted = dims.all_of([1 if tuning.convolutions == LIBRARY else is_tuned, dims.less(0, group.root.size), *in_range])
    launches = [labelled(launch, DEFAULT) for launch in own]
    if wanted != 0:
        launches.insert(0, labelled(_finishing(environment, group, primitive, convolution, unit, wanted), LIBRARY))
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
    copy = Map(loop, result, Placement.STORED)
    (launch,) = pointwise(environment, Group(root, copy, stores), copy)
    operands = (wanted, x, weights, y, ELEMENT_TYPES[unit.dtype], *convolution.geometry, *x.shape, *w.shape)
    return replace(launch, blocks=dims.select(wanted, launch.blocks, 0), convolution=operands)
