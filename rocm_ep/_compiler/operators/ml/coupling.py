"""Each class's probability from those of pairs, by the second method of Wu, Lin and Weng.

It minimises p'Qp by coordinate descent, and stops long before it converges. So the steps are ONNX Runtime's own.
"""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT32, INT32
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.regions import State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim

_MOST_SWEEPS = 100
_TOLERANCE = 0.005  # over all classes


def coupled_probabilities(ctx: Context, pairwise: Tensor) -> Tensor:
    """Element (sample, i, j) of `pairwise` is the chance of class i against class j, or 0 if they are one."""
    samples, classes, _ = pairwise.shape
    q, count = _quadratic_form(pairwise), scalar.number(classes, FLOAT32)

    def sweep(outer: Context, turn: Dim, state: State) -> Turn:
        slopes = _slopes(q, state.tensors[0])
        worst = reduce(
            Reducer.MAXIMUM,
            (samples,),
            (classes,),
            lambda i, j: scalar.call(functions.ABSOLUTE, read(slopes, (*i, *j))),
        )
        unsettled = compute(
            (samples,), BOOL, lambda i: scalar.at_least(read(worst, i), scalar.divide(_TOLERANCE, count))
        )
        remaining = reduce(Reducer.MAXIMUM, (), (samples,), lambda _, i: scalar.cast(read(unsettled, i), INT32))
        proceeds = dims.less(0, outer.value(remaining, "a flag"))

        def descend(inner: Context, chosen: Dim, now: State) -> Turn:
            return Turn(State([_descended(q, now.tensors[0], chosen, unsettled)]))

        return Turn(State(repeat(outer, classes * proceeds, state, descend).state.tensors, (), proceeds))

    equal = compute((samples, classes), FLOAT32, lambda index: scalar.divide(1, count))
    return repeat(ctx, _MOST_SWEEPS, State([equal]), sweep).state.tensors[0]


def _quadratic_form(r: Tensor) -> Tensor:
    def square(index: Index, other: Index) -> Expression:
        loss = read(r, (index[0], *other, index[1]))
        return scalar.multiply(loss, loss)

    diagonal = reduce(Reducer.SUM, r.shape[:2], r.shape[2:], square)

    def element(index: Index) -> Expression:
        sample, i, j = index
        off = scalar.call(functions.NEGATE, scalar.multiply(read(r, index), read(r, (sample, j, i))))
        return scalar.where(scalar.condition(dims.equal(i, j)), read(diagonal, (sample, i)), off)

    return compute(r.shape, FLOAT32, element)


def _slopes(q: Tensor, p: Tensor) -> Tensor:
    """Qp - p'Qp, which is 0 at the minimum."""
    qp = reduce(Reducer.SUM, p.shape, p.shape[1:], lambda i, j: scalar.multiply(read(q, (*i, *j)), read(p, (i[0], *j))))
    pqp = reduce(
        Reducer.SUM, p.shape[:1], p.shape[1:], lambda i, j: scalar.multiply(read(p, (*i, *j)), read(qp, (*i, *j)))
    )
    return compute(p.shape, FLOAT32, lambda index: scalar.subtract(read(qp, index), read(pqp, index[:1])))


def _descended(q: Tensor, p: Tensor, chosen: Dim, unsettled: Tensor) -> Tensor:
    """After a step along one class, in the samples that have not settled. Each row still adds up to 1."""
    slopes = _slopes(q, p)

    def element(index: Index) -> Expression:
        sample = index[0]
        excess = scalar.divide(read(slopes, (sample, chosen)), read(q, (sample, chosen, chosen)))
        excess = scalar.where(read(unsettled, (sample,)), excess, 0)
        own = scalar.where(scalar.condition(dims.equal(index[1], chosen)), excess, 0)
        return scalar.divide(scalar.subtract(read(p, index), own), scalar.subtract(1, excess))

    return compute(p.shape, FLOAT32, element)
