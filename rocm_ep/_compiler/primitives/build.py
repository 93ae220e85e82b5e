"""Makes tensors out of Python functions of an index."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import HALVES, DType, compute_type
from rocm_ep._compiler.primitives.expression import Expression, Form, cost, loads, walk
from rocm_ep._compiler.primitives.fold_budget import is_affordable
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.rounding import as_loaded
from rocm_ep._compiler.primitives.tensor import Constant, Evaluation, Loop, Map, Packed, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, extents, flatten, index_of, new_variables, reshaped_index
from rocm_ep._compiler.symbolic.polynomial import Dim, Polynomial, bounds, product, variables
from rocm_ep._graph.model import Array

# Shapes, axes and the like: a tensor this small is tracked element by element while it needs no kernel.
_MOST_TRACKED_ELEMENTS = 32
_MOST_VIEW_COST = 24
# Folding may grow a model's constants this much, or up to this many elements, and no further.
_MOST_FOLDED_GROWTH = 4
_ALWAYS_FOLDED_ELEMENTS = 1 << 20


def row_major(rank: int) -> tuple[int, ...]:
    return tuple(range(rank))


def from_array(array: Array) -> Tensor:
    return Tensor(array.shape, array.dtype, Constant(array), row_major(array.ndim))


def from_elements(elements: Sequence[Expression], shape: Sequence[int], dtype: DType) -> Tensor:
    """A small tensor whose row-major elements need nothing from memory."""
    if dtype in HALVES:
        elements = [scalar.cast(element, dtype) for element in elements]
    values = [scalar.constant_value(element) for element in elements]
    if all(value is not None for value in values):
        return from_array(scalar.convert(np.array(values, compute_type(dtype)), dtype).reshape(shape))
    loop = new_variables(shape)
    position = flatten(index_of(loop), shape)
    value = elements[-1]
    for candidate in reversed(range(len(elements) - 1)):
        value = scalar.where(scalar.condition(dims.equal(position, candidate)), elements[candidate], value)
    return Tensor(tuple(shape), dtype, Map(loop, value, Evaluation.VIEW), row_major(len(shape)))


def from_dims(values: Sequence[Dim], dtype: DType) -> Tensor:
    return from_elements([scalar.integer(value, dtype) for value in values], (len(values),), dtype)


def compute(shape: Sequence[Dim], dtype: DType, element: Callable[[Index], Expression]) -> Tensor:
    """The tensor whose element at each index is `element(index)`."""
    shape = tuple(map(dims.shortened, shape))
    loop = new_variables(shape)
    value = element(index_of(loop))
    if value.dtype != compute_type(dtype):
        raise TypeError(f"a {value.dtype} expression cannot fill a {dtype} tensor")
    if (tracked := _tracked(loop, value, dtype)) is not None:
        return tracked
    evaluation = _evaluation(loop, value, dtype)
    if evaluation is Evaluation.VIEW and dtype in HALVES and not loads([value]):
        value = scalar.cast(value, dtype)  # its readers never see its type
    return Tensor(shape, dtype, Map(loop, value, evaluation), natural_order(loop, [value]))


def stored(tensor: Tensor, order: Sequence[int] | None = None) -> Tensor:
    """A copy that is certain to be in memory, row-major by default. Usually the producer writes it directly."""
    loop = new_variables(tensor.shape)
    primitive = Map(loop, read(tensor, index_of(loop)), Evaluation.STORED)
    return Tensor(tensor.shape, tensor.dtype, primitive, row_major(tensor.rank) if order is None else tuple(order))


def retyped(x: Tensor, dtype: DType) -> Tensor:
    """A result that was computed in float32, as the short float that it is stored in."""
    return x if x.dtype == dtype else compute(x.shape, dtype, lambda index: read(x, index))


def transposed(tensor: Tensor, permutation: Sequence[int]) -> Tensor:
    places = np.argsort(permutation)
    shape = [tensor.shape[axis] for axis in permutation]
    return compute(shape, tensor.dtype, lambda index: read(tensor, [index[place] for place in places]))


def reshaped(tensor: Tensor, shape: Sequence[Dim]) -> Tensor:
    """`shape` must have as many elements as the tensor."""
    source, fixed = before_reshaping(tensor), static_shape(shape)
    if isinstance(source.primitive, Constant) and fixed and source.size == math.prod(fixed) <= _MOST_TRACKED_ELEMENTS:
        return from_array(source.primitive.array.reshape(fixed))
    result = compute(shape, source.dtype, lambda index: read(source, reshaped_index(index, shape, source.shape)))
    if isinstance(result.primitive, Map) and not is_constant(result):
        return replace(result, primitive=replace(result.primitive, reshapes=source))
    return result


def before_reshaping(tensor: Tensor) -> Tensor:
    """Going back to it loses nothing, where undoing the divisions of a merged axis might."""
    return (isinstance(tensor.primitive, Map) and tensor.primitive.reshapes) or tensor


def static_shape(shape: Sequence[Dim]) -> tuple[int, ...] | None:
    known = tuple(extent for extent in shape if isinstance(extent, int))
    return known if len(known) == len(shape) else None


def is_constant(tensor: Tensor) -> bool:
    primitive = tensor.primitive
    if isinstance(primitive, Map) and primitive.evaluation is Evaluation.VIEW:
        return static_shape(tensor.shape) is not None and is_foldable(primitive.value)
    return isinstance(primitive, Constant | Packed) or (
        isinstance(primitive, Map) and primitive.evaluation is Evaluation.FOLDED
    )


def is_foldable(value: Expression) -> bool:
    """Whether the compiler can evaluate it."""
    parts = walk([value])
    return not any(isinstance(dim, Polynomial) and dim.has_symbols for part in parts for dim in part.dims) and all(
        is_constant(part.detail) if part.form is Form.LOAD else part.form is not Form.CALL or part.detail.fold
        for part in parts
    )


def natural_order(loop: Loop, values: Iterable[Expression]) -> tuple[int, ...]:
    """The order of the loop's variables, outermost first, that walks the largest operand's memory in order."""
    best: tuple[tuple[int, bool, bool], tuple[int, ...]] = ((0, False, False), row_major(len(loop)))
    for load in loads(values):
        source: Tensor = load.detail
        depth = {variable: level for level, axis in enumerate(source.order) for variable in variables(load.dims[axis])}
        # An axis that the operand lacks stays just inside the one before it.
        levels: list[int] = []
        for variable in loop:
            levels.append(depth.get(variable, levels[-1] if levels else -1))
        order = tuple(sorted(range(len(loop)), key=levels.__getitem__))
        merit = (sum(v in depth for v in loop), not is_constant(source), order != row_major(len(loop)))
        if merit > best[0]:
            best = (merit, order)
    return best[1]


def every_index(shape: Sequence[int]) -> Iterable[tuple[int, ...]]:
    """NumPy's lists each axis first, however long it is, and even beside an empty one."""
    return () if 0 in shape else np.ndindex(*shape)


def _tracked(loop: Loop, value: Expression, dtype: DType) -> Tensor | None:
    shape = static_shape(extents(loop))
    if shape is None or math.prod(shape) > _MOST_TRACKED_ELEMENTS:
        return None
    if 0 not in shape and not all(isinstance(load.detail.primitive, Constant) for load in loads([value])):
        return None
    elements = [rewrite(value, dict(zip(loop, index, strict=True))) for index in every_index(shape)]
    return _if_settled(elements, shape, dtype)


def tracked_join(vectors: Sequence[Tensor]) -> Tensor | None:
    """The vectors end to end, if they are short and need no kernel. Exports build most of their shapes this way."""
    lengths = static_shape([vector.size for vector in vectors])
    if lengths is None or sum(lengths) > _MOST_TRACKED_ELEMENTS or vectors[0].rank != 1:
        return None
    elements = [read(vector, (i,)) for vector, length in zip(vectors, lengths, strict=True) for i in range(length)]
    return _if_settled(elements, (len(elements),), vectors[0].dtype)


def _if_settled(elements: Sequence[Expression], shape: Sequence[int], dtype: DType) -> Tensor | None:
    if loads(elements) or cost(elements) > len(elements) + _MOST_VIEW_COST:
        return None
    return from_elements(elements, shape, dtype)


def _evaluation(loop: Loop, value: Expression, dtype: DType) -> Evaluation:
    operands, loaded = loads([value]), as_loaded(value)
    # A view leaves no trace in its readers, so one that narrows a load would never be rounded.
    is_copy = operands == [loaded] and (dtype not in HALVES or loaded.detail.dtype == dtype)
    decoded = value.operands[0] if value.form is Form.CAST and value.detail in HALVES else value
    if decoded.detail is functions.DECODED or ((is_copy or not operands) and cost([value]) <= _MOST_VIEW_COST):
        return Evaluation.VIEW
    size = product(extents(loop))
    if isinstance(size, int) and is_foldable(value):
        operand_size = sum(bounds(load.detail.size)[1] for load in operands)
        if size <= max(_MOST_FOLDED_GROWTH * operand_size, _ALWAYS_FOLDED_ELEMENTS):
            return Evaluation.FOLDED if is_affordable(size, (load.detail for load in operands)) else Evaluation.FUSED
    return Evaluation.FUSED
