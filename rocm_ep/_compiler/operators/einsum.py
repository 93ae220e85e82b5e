"""Einsum, as a chain of products of two operands."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rocm_ep._compiler.operators.cast import converted
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.contract import contract
from rocm_ep._compiler.primitives.dtypes import NUMBERS, DType, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic.indexing import index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")

# A letter; or, for an axis under the ellipsis, its distance from the ellipsis's end.
Label = str | int


@dataclass(frozen=True)
class _Operand:
    tensor: Tensor
    labels: tuple[Label, ...]


@operator("Einsum", since=12, types=NUMBERS)
def einsum(ctx: Context, first: Tensor, *others: Tensor, equation: str) -> Tensor:
    operands, wanted = _parse(ctx, equation, (first, *others))
    network = _Network(ctx, operands)
    result, *rest = (
        network.summed(operand, _needed([operand], operands[:i] + operands[i + 1 :], wanted))
        for i, operand in enumerate(operands)
    )
    while rest:
        # An operand that shares no label would make an outer product, only for a later step to shrink it.
        partner = rest.pop(max(range(len(rest)), key=lambda i: len({*rest[i].labels} & {*result.labels})))
        # Only the last step may round to a short float.
        is_short = not rest and result.tensor.dtype == partner.tensor.dtype == first.dtype
        kept = _needed([result, partner], rest, wanted) if rest else wanted
        result = network.product(result, partner, kept, first.dtype if is_short else compute_type(first.dtype))
    return converted(ctx, network.summed(result, wanted).tensor, first.dtype)


def _parse(ctx: Context, equation: str, tensors: Sequence[Tensor]) -> tuple[list[_Operand], tuple[Label, ...]]:
    """The operands with their labels, and the output's labels."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    ctx.require_equal(len(terms), len(tensors), "the equation has {} operands, and the node {}")
    operands = []
    for term, tensor in zip(terms, tensors, strict=True):
        labels = _labels(ctx, term, tensor.rank - len(term.replace(".", "")))
        ctx.require_equal(len(labels), tensor.rank, f"term {term!r} has {{}} axes, and its input {{}}")
        operands.append(_Operand(tensor, labels))
    uses = Counter(label for operand in operands for label in operand.labels)
    if not arrow:
        right = "..." + "".join(sorted(label for label in uses if isinstance(label, str) and uses[label] == 1))
    wanted = _labels(ctx, right, sum(isinstance(label, int) for label in uses))
    ctx.require(len(set(wanted)) == len(wanted), "the output names an axis twice")
    ctx.require(set(wanted) <= set(uses), "the output names an axis that no input has")
    return operands, wanted


def _labels(ctx: Context, term: str, hidden: int) -> tuple[Label, ...]:
    match = _TERM.fullmatch(term)
    ctx.require(match is not None, "a term of the equation is not made of letters and at most one ellipsis")
    assert match is not None
    before, ellipsis, after = match.groups()
    return (*before, *(range(-hidden, 0) if ellipsis else ()), *after)


def _needed(operands: Sequence[_Operand], others: Sequence[_Operand], wanted: Sequence[Label]) -> tuple[Label, ...]:
    """The labels of `operands` that cannot be summed over yet."""
    later = {*wanted, *(label for other in others for label in other.labels)}
    return tuple(label for label in _distinct(*operands) if label in later)


def _distinct(*operands: _Operand) -> list[Label]:
    return list(dict.fromkeys(label for operand in operands for label in operand.labels))


class _Network:
    """Knows each label's size. As in NumPy, a size of 1 is broadcast between operands."""

    def __init__(self, ctx: Context, operands: Sequence[_Operand]) -> None:
        self._ctx = ctx
        self._sizes: dict[Label, Dim] = {}
        for operand in operands:
            own: dict[Label, Dim] = {}
            for label, size in zip(operand.labels, operand.tensor.shape, strict=True):
                own[label] = ctx.require_equal(own.get(label, size), size, "a diagonal has sides {} and {}")
            for label, size in own.items():
                (self._sizes[label],) = ctx.broadcast_shape([self._sizes.get(label, 1)], [size])

    def summed(self, operand: _Operand, kept: tuple[Label, ...]) -> _Operand:
        """With the axes `kept`, in that order. This takes diagonals too."""
        dropped = [label for label in _distinct(operand) if label not in kept]

        def term(index: Sequence[Dim], position: Sequence[Dim] = ()) -> Expression:
            return self._read(operand, dict(zip((*kept, *dropped), (*index, *position), strict=True)))

        if dropped:
            return _Operand(reduce(Reducer.SUM, self._shape(kept), self._shape(dropped), term), kept)
        return _Operand(compute(self._shape(kept), operand.tensor.dtype, term), kept)

    def product(self, a: _Operand, b: _Operand, kept: tuple[Label, ...], dtype: DType) -> _Operand:
        dropped = [label for label in _distinct(a, b) if label not in kept]

        def factors(index: Sequence[Dim]) -> tuple[Expression, Expression]:
            at = dict(zip((*kept, *dropped), index, strict=True))
            return self._read(a, at), self._read(b, at)

        if not dropped:
            return _Operand(compute(self._shape(kept), dtype, lambda i: scalar.multiply(*factors(i))), kept)
        loop, depth = new_variables(self._shape(kept)), new_variables(self._shape(dropped))
        return _Operand(contract(loop, depth, *factors(index_of(loop + depth)), dtype), kept)

    def _shape(self, labels: Sequence[Label]) -> list[Dim]:
        return [self._ctx.checks.simplest(self._sizes[label]) for label in labels]

    def _read(self, operand: _Operand, at: Mapping[Label, Dim]) -> Expression:
        index = [at[label] for label in operand.labels]
        return self._ctx.read_broadcast(operand.tensor, self._shape(operand.labels), index)
