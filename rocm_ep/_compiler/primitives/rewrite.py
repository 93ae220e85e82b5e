"""Reading a tensor's element, and rewriting the expressions that result."""

from collections.abc import Callable, Mapping, Sequence

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import compute_type
from rocm_ep._compiler.primitives.expression import Expression, Form, lookups_in, make, walk
from rocm_ep._compiler.primitives.tensor import Constant, Evaluation, Map, Tensor
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.operations import shortened
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Substitution

# Given a load as it was, and its new index and mask, returns what takes its place, or None to keep it a load.
LoadRule = Callable[[Expression, Index, Expression], Expression | None]
# Given a call or a cast as it was, and its new operands, returns the operands to use.
OperandRule = Callable[[Expression, tuple[Expression, ...]], tuple[Expression, ...]]


def read(tensor: Tensor, index: Sequence[Dim], mask: Expression = scalar.TRUE) -> Expression:
    """The element at `index`. Where `mask` is false the value is 0, and the index may be out of range."""
    if mask is scalar.FALSE or 0 in tensor.shape:
        return scalar.constant(0, tensor.dtype)
    index = tuple([0 if extent == 1 else shortened(at) for at, extent in zip(index, tensor.shape, strict=True)])
    primitive = tensor.primitive
    if isinstance(primitive, Map) and primitive.evaluation is Evaluation.VIEW:
        return inline(primitive, index, mask)
    if isinstance(primitive, Constant):
        fixed = tuple(position for position in index if isinstance(position, int))
        if len(fixed) == tensor.rank:
            in_range = all(
                0 <= position < extent for position, extent in zip(fixed, primitive.array.shape, strict=True)
            )
            return scalar.where(mask, scalar.constant(primitive.array[fixed] if in_range else 0, tensor.dtype), 0)
    return make(Form.LOAD, compute_type(tensor.dtype), tensor, (mask,), index)


def inline(primitive: Map, index: Index, mask: Expression) -> Expression:
    """What a load of the map's tensor would give."""
    return masked(primitive.value, dict(zip(primitive.loop, index, strict=True)), mask)


def masked(value: Expression, bindings: Mapping[Factor, Dim], mask: Expression) -> Expression:
    """The value with variables replaced, and 0 where `mask` is false."""
    bound = rewrite(value, bindings, mask=mask)
    return bound if mask is scalar.TRUE or value.form is Form.LOAD else scalar.where(mask, bound, 0)


def inline_maps(root: Expression, chosen: Callable[[Tensor], bool]) -> Expression:
    """Replaces each load of a chosen map by that map's value, one level deep."""

    def on_load(load: Expression, index: Index, mask: Expression) -> Expression | None:
        primitive = load.detail.primitive
        return inline(primitive, index, mask) if isinstance(primitive, Map) and chosen(load.detail) else None

    return rewrite(root, on_load=on_load)


def rewrite(
    root: Expression,
    bindings: Mapping[Factor, Dim] | None = None,
    *,
    mask: Expression = scalar.TRUE,
    on_load: LoadRule | None = None,
    on_operands: OperandRule | None = None,
    result: Expression | None = None,
    first_lane: int = 0,
) -> Expression:
    """Replaces variables and the skeleton's result, masks every access to memory, and lets `on_load` replace loads.

    With no `result`, the lanes of the skeleton's results are counted from `first_lane`.
    """
    substitute = Substitution(bindings or {})
    done: dict[Expression, Expression] = {}
    for old in walk([root]):
        if old.form is Form.CONSTANT:
            done[old] = old
            continue
        for dim in old.dims if len(old.children) > len(old.operands) else ():
            for found in lookups_in(dim):
                substitute.add(found, scalar.lookup(done[found.expression], found.extent))
        operands = tuple(map(done.__getitem__, old.operands))
        if on_operands and old.form in (Form.CALL, Form.CAST):
            operands = on_operands(old, operands)
        dims = tuple(map(substitute, old.dims))
        match old.form:
            case Form.INTEGER | Form.CALL | Form.CAST if operands == old.operands and dims == old.dims:
                done[old] = old
            case Form.INTEGER:
                done[old] = scalar.integer(dims[0], old.dtype)
            case Form.CALL:
                done[old] = scalar.call(old.detail, *operands, dtype=old.dtype)
            case Form.CAST:
                done[old] = scalar.cast(operands[0], old.detail)
            case Form.CHECK:
                done[old] = scalar.check(
                    operands[0], dims[0], old.detail, scalar.call(functions.AND, mask, operands[1])
                )
            case Form.LOAD:
                load_mask = operands[0] if mask is scalar.TRUE else scalar.call(functions.AND, mask, operands[0])
                replacement = on_load(old, dims, load_mask) if on_load else None
                done[old] = replacement or read(old.detail, dims, load_mask)
            case Form.RESULT:
                done[old] = result or scalar.result(old.dtype, first_lane + old.detail)
    return done[root]
