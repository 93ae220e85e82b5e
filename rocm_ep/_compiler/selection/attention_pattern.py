"""Recognises attention: a matrix product of a softmax of a matrix product.

It looks at primitives rather than at operators, so any scale, mask, bias or arrangement of heads will do.
"""

import functools
from collections.abc import Callable

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, is_constant, natural_order
from rocm_ep._compiler.primitives.contract import MATRIX_TYPES
from rocm_ep._compiler.primitives.dtypes import FLOAT32, FLOAT64, DType
from rocm_ep._compiler.primitives.expression import SKELETON_RESULT, Expression, Form, loads
from rocm_ep._compiler.primitives.rewrite import inline_maps, read, rewrite
from rocm_ep._compiler.primitives.rounding import as_loaded
from rocm_ep._compiler.primitives.tensor import (
    Contraction,
    Evaluation,
    Input,
    Loop,
    Map,
    Normalization,
    Normalizer,
    Provided,
    Tensor,
)
from rocm_ep._compiler.selection.attention import LARGEST_HEAD, Attention, Heads, attention_tiles
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.decoding import choose_decoding
from rocm_ep._compiler.selection.matrix_unit import matrix_unit
from rocm_ep._compiler.selection.shared_heads import shared_heads
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, count, extents
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Variable, bounds, variables

_MOST_MAPS_BETWEEN = 8
_LARGEST_MOVED_SCALE = 16  # which takes in one over the root of any head's size


def recognise_attention(criteria: Criteria, tensor: Tensor, contraction: Contraction) -> Tensor | None:
    """The same elements from one fused kernel, if either operand is a softmax's result."""
    if tensor.dtype not in MATRIX_TYPES:
        return None
    orders = (contraction.factors, contraction.factors[::-1])
    found = (_recognise(criteria, contraction.loop, contraction.depth, a, b, tensor.dtype) for a, b in orders)
    return next(filter(None, found), None)


def _recognise(
    criteria: Criteria, loop: Loop, depth: Loop, weights: Expression, value: Expression, dtype: DType
) -> Tensor | None:
    """The sum of `weights * value` over `depth` as one primitive, if it is attention."""
    columns = [v for v in loop if v in value.variables and v not in weights.variables]
    if len(depth) != 1 or len(columns) != 1 or not _is_head(columns[0]):
        return None
    (key_index,), (column,) = depth, columns
    if (hidden := _hidden_rows(weights, key_index)) is not None:
        return _with_zero_rows(loop, _recognise(criteria, loop, depth, hidden[1], value, dtype), hidden[0])
    if (softmax := _softmax_over(weights, key_index, dtype)) is None:
        return None
    if (shared := shared_heads(loop, value)) is not None:
        return _by_shared_heads(criteria, loop, depth, (weights, value), dtype, shared)
    score, zero_undefined_rows = softmax
    if (found := _expose(score, lambda load: _is_gemm_of_heads(load, key_index, dtype))) is None:
        return None
    score, product = found
    contraction: Contraction = product.detail.primitive
    bindings: dict[Factor, Dim] = dict(zip(contraction.loop, product.dims, strict=True))
    operands = (rewrite(operand, bindings) for operand in contraction.factors)
    query, key = sorted(operands, key=lambda operand: key_index in operand.variables)
    if key_index in query.variables or key_index not in key.variables:
        return None

    unit, (head,) = matrix_unit(criteria.target, criteria.options, dtype), contraction.depth
    is_narrowed = unit.dtype.itemsize < dtype.itemsize
    (query, query_scale), (key, key_scale) = (_without_scale(x, is_narrowed=is_narrowed) for x in (query, key))
    scaled = scalar.multiply(scalar.result(FLOAT32), query_scale * key_scale)
    score = rewrite(score, on_load=lambda load, index, mask: scaled if load is product else None)
    if (sink := _sink(score, value, key_index)) is not None:
        real_key = Variable(key_index.extent - 1)
        key, value, score = (rewrite(part, {key_index: real_key.dim}) for part in (key, value, score))
        key_index = real_key
    # Laid out like the queries, the heads usually need no copy to be merged again.
    order = natural_order(loop, [rewrite(query, {contraction.depth[0]: column.dim})])
    order = (*(axis for axis in order if loop[axis] is not column), loop.index(column))
    outer = [loop[axis] for axis in order[:-1]]
    batch = tuple(v for v in outer if v in key.variables or v in value.variables)
    queries = tuple(v for v in outer if v not in batch)
    heads = Heads(head.high + 1, column.high + 1, keys_transposed=natural_order((key_index, head), [key]) == (1, 0))
    tiles = attention_tiles(criteria, unit, count(batch), count(queries), heads)
    if not tiles:
        return None
    decoding = None
    if not heads.keys_transposed:
        longer = max(heads.size, heads.value_size)
        decoding = choose_decoding(criteria, unit, count(batch), queries, key_index.extent, longer)
    if decoding is not None:
        tiles = [(tile, dims.select(decoding.condition, 0, chosen)) for tile, chosen in tiles]
    axes, parts = (loop, batch, queries, column, key_index, head), (query, key, value, score, sink)
    primitive = Attention(*axes, *parts, zero_undefined_rows, unit, heads, tiles, decoding)
    return Tensor(extents(loop), dtype, primitive, order)


def _by_shared_heads(
    criteria: Criteria,
    loop: Loop,
    depth: Loop,
    factors: tuple[Expression, Expression],
    dtype: DType,
    shared: tuple[Variable, Variable, Variable],
) -> Tensor | None:
    """The heads that share their keys become one more axis of queries, so that those keys are read once."""
    head, outer, inner = shared
    axis, sharing = loop.index(head), inner.extent
    weights, value = (rewrite(factor, {head: outer.dim * sharing + inner.dim}) for factor in factors)
    attention = _recognise(criteria, (*loop[:axis], outer, inner, *loop[axis + 1 :]), depth, weights, value, dtype)

    def element(i: Index) -> Expression:
        assert attention is not None
        return read(
            attention, (*i[:axis], dims.floor_div(i[axis], sharing), dims.mod(i[axis], sharing), *i[axis + 1 :])
        )

    return attention and compute(extents(loop), dtype, element)


def _sink(score: Expression, value: Expression, key_index: Variable) -> Expression | None:
    """The last key's score, if that key has no value and its score no product."""
    last: dict[Factor, Dim] = {key_index: key_index.extent - 1}
    if bounds(key_index.extent)[0] < 1 or scalar.constant_value(rewrite(value, last)) != 0:
        return None
    sink = rewrite(score, last)
    return None if SKELETON_RESULT in sink.variables else sink


def _hidden_rows(weights: Expression, key_index: Variable) -> tuple[Expression, Expression] | None:
    """Splits `where(hidden, 0, rest)`, if whole rows are hidden."""
    value = inline_maps(weights, _is_fused) if weights.form is Form.LOAD else weights
    if value.detail is not functions.WHERE:
        return None
    hidden, zero, rest = value.operands
    return (hidden, rest) if key_index not in hidden.variables and scalar.constant_value(zero) == 0 else None


def _with_zero_rows(loop: Loop, attention: Tensor | None, hidden: Expression) -> Tensor | None:
    def element(index: Index) -> Expression:
        assert attention is not None
        return scalar.where(rewrite(hidden, dict(zip(loop, index, strict=True))), 0, read(attention, index))

    return attention and compute(attention.shape, attention.dtype, element)


def _is_head(variable: Variable) -> bool:
    return isinstance(variable.extent, int) and 0 < variable.extent <= LARGEST_HEAD


def _is_fused(tensor: Tensor) -> bool:
    return isinstance(tensor.primitive, Map) and tensor.primitive.evaluation is Evaluation.FUSED


def _expose(root: Expression, wanted: Callable[[Expression], bool]) -> tuple[Expression, Expression] | None:
    """Finds a wanted load behind elementwise work. Gives `root` with all the way to it inlined, and the load."""
    for _ in range(_MOST_MAPS_BETWEEN):
        if (found := next(filter(wanted, loads([root])), None)) is not None:
            source = found.detail
            while (inlined := _inline_towards(root, lambda tensor: tensor is source)) is not root:  # noqa: B023
                root = inlined
            return root, found
        root = _inline_towards(root, lambda tensor: isinstance(tensor.primitive, Contraction | Normalization))
    return None


def _inline_towards(root: Expression, is_goal: Callable[[Tensor], bool]) -> Expression:
    @functools.cache
    def leads_there(tensor: Tensor, steps: int) -> bool:
        sources = tensor.primitive.sources if steps and _is_fused(tensor) else ()
        return any(is_goal(source) or leads_there(source, steps - 1) for source in sources)

    on_the_way = {load.detail for load in loads([root]) if leads_there(load.detail, _MOST_MAPS_BETWEEN)}
    return inline_maps(root, on_the_way.__contains__) if on_the_way else root


def _is_gemm_of_heads(load: Expression, key_index: Variable, dtype: DType) -> bool:
    primitive = load.detail.primitive
    return (
        isinstance(primitive, Contraction)
        and load.detail.dtype == dtype
        and load.operands[0] is scalar.TRUE
        and key_index in load.variables
        and len(primitive.depth) == 1
        and _is_head(primitive.depth[0])
    )


def _softmax_over(weights: Expression, key_index: Variable, dtype: DType) -> tuple[Expression, bool] | None:
    """What the weights are the softmax of, and whether NaN among them is replaced by zero."""
    if (found := _expose(weights, lambda load: isinstance(load.detail.primitive, Normalization))) is None:
        return None
    weights, load = found
    softmax: Normalization = load.detail.primitive
    if softmax.normalizer is not Normalizer.SOFTMAX or len(softmax.columns) != 1 or load.dtype != FLOAT32:
        return None
    bindings: dict[Factor, Dim] = dict(zip(softmax.loop, load.dims, strict=True))
    (column,) = softmax.columns
    if (bindings[column], column.extent, load.operands[0]) != (key_index.dim, key_index.extent, scalar.TRUE):
        return None
    if any(key_index in variables(bindings[row]) for row in softmax.rows):
        return None
    weights = _without_casts(weights, dtype)
    zero_undefined_rows = weights.detail is functions.WHERE
    if zero_undefined_rows:
        test, replacement, weights = (_without_casts(operand, dtype) for operand in weights.operands)
        if test.detail is not functions.IS_NAN or _without_casts(test.operands[0], dtype) is not load:
            return None
        if scalar.constant_value(replacement) != 0:
            return None
    return (rewrite(softmax.value, bindings), zero_undefined_rows) if weights is load else None


def _without_casts(value: Expression, dtype: DType) -> Expression:
    """Drops those that are exact, and those to the product's own type: the kernel rounds its weights itself."""
    while value.form is Form.CAST and value.detail in (dtype, FLOAT32, FLOAT64):
        value = value.operands[0]
    return value


def _without_scale(operand: Expression, *, is_narrowed: bool) -> tuple[Expression, float]:
    """Takes a constant factor out of an operand, or into its load, so that it needs no kernel of its own.

    A model scales Q and K first to keep them in range, so only a modest factor may move past their product. Where the
    operand `is_narrowed` to float16, it moves only from a part of a wider result, such as Q's of a merged QKV.
    """
    scale = 1.0
    while operand.form is Form.LOAD and _is_fused(operand.detail):
        value = inline_maps(operand, _is_fused)
        if (found := _scaled_load(value)) is None:
            break
        inner, factor = found
        source: Tensor = as_loaded(inner).detail
        is_given = isinstance(source.primitive, Input | Provided) or is_constant(source)
        joins_its_producer = not is_given and source.size == operand.detail.size
        is_modest = 1 / _LARGEST_MOVED_SCALE <= abs(scale * factor) <= _LARGEST_MOVED_SCALE
        if factor != 1 and (not is_modest or (is_narrowed and (is_given or joins_its_producer))):
            return operand if joins_its_producer else value, scale
        operand, scale = inner, scale * factor
    return operand, scale


def _scaled_load(value: Expression) -> tuple[Expression, float] | None:
    """The load and the constant whose product the value is."""
    if value.detail not in (functions.MULTIPLY, functions.DIVIDE, functions.ADD):
        return None
    inner, other = value.operands
    if inner.form is Form.CONSTANT and value.detail is not functions.DIVIDE:
        inner, other = other, inner
    number = scalar.constant_value(other)
    if number is None or as_loaded(inner).form is not Form.LOAD or (number == 0) != (value.detail is functions.ADD):
        return None
    if value.detail is functions.ADD:
        return inner, 1.0
    return inner, float(number) if value.detail is functions.MULTIPLY else 1 / float(number)
