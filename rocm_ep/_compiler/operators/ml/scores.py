"""Turns a model's scores, a row for each sample, into probabilities and labels."""

import math
from collections.abc import Callable, Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only
from rocm_ep._compiler.operators.ml.features import no_strings, table
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import normalize, reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._graph.model import Node

_WINITZKI = 0.147  # the constant of his approximation of the inverse error function, which ONNX Runtime uses
_NEGLIGIBLE_SCORE = 1e-7


def unsupported_scores(node: Node) -> str | None:
    """For `declines`."""
    return no_strings(node) or only("post_transform", "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")(node)


def transformed(ctx: Context, scores: Tensor, transform: str) -> Tensor:
    """Of a single column, ONNX Runtime takes only the probit."""
    if transform == "PROBIT":
        return ctx.elementwise(_probit, scores)
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    if transform == "LOGISTIC":
        return ctx.elementwise(lambda score: scalar.call(functions.SIGMOID, score), scores)
    return normalize(scores, [1], Normalizer.SOFTMAX) if transform == "SOFTMAX" else _softmax_of_nonzero(scores)


def _probit(probability: Expression) -> Expression:
    x = scalar.subtract(scalar.multiply(probability, 2), 1)
    log = scalar.call(functions.LOG, scalar.multiply(scalar.subtract(1, x), scalar.add(x, 1)))
    middle = scalar.add(scalar.multiply(log, 0.5), 2 / (math.pi * _WINITZKI))
    root = scalar.call(functions.SQRT, scalar.subtract(scalar.multiply(middle, middle), scalar.divide(log, _WINITZKI)))
    size = scalar.multiply(scalar.call(functions.SQRT, scalar.subtract(root, middle)), math.sqrt(2))
    return scalar.where(scalar.less(x, 0), negated(size), size)


def _softmax_of_nonzero(scores: Tensor) -> Tensor:
    samples, classes = scores.shape[:1], scores.shape[1:]
    largest = reduce(Reducer.MAXIMUM, samples, classes, lambda row, column: read(scores, (*row, *column)))

    def weight(index: Index) -> Expression:
        score = read(scores, index)
        counts = scalar.less(_NEGLIGIBLE_SCORE, scalar.call(functions.ABSOLUTE, score))
        return scalar.where(counts, scalar.call(functions.EXP, scalar.subtract(score, read(largest, index[:1]))), 0)

    totals = reduce(Reducer.SUM, samples, classes, lambda row, column: weight((*row, *column)))
    return compute(scores.shape, FLOAT32, lambda index: scalar.divide(weight(index), read(totals, index[:1])))


def both_classes(scores: Tensor, transform: str, opposite: Callable[[Expression], Expression]) -> Tensor:
    """Two columns from the one of a binary classifier. ONNX Runtime takes no softmax of them."""

    def element(index: Index) -> Expression:
        score, is_first = read(scores, (index[0], 0)), scalar.condition(dims.equal(index[1], 0))
        if transform == "LOGISTIC":
            return scalar.call(functions.SIGMOID, scalar.where(is_first, negated(score), score))
        value = scalar.where(is_first, opposite(score), score)
        return _probit(value) if transform == "PROBIT" else value

    return compute((scores.shape[0], 2), FLOAT32, element)


def negated(score: Expression) -> Expression:
    return scalar.call(functions.NEGATE, score)


def complement(probability: Expression) -> Expression:
    return scalar.subtract(1, probability)


def best_labels(scores: Tensor, labels: Sequence[int]) -> Tensor:
    """The label of each row's first largest score. NaN beats no earlier score, and loses to no later one."""

    def merit(row: Index, column: Index) -> Expression:
        score, is_first = read(scores, (*row, *column)), scalar.condition(dims.equal(column[0], 0))
        return scalar.where(scalar.any_of([is_first, scalar.equal(score, score)]), score, -math.inf)

    best = reduce(Reducer.FIRST_LARGEST, scores.shape[:1], scores.shape[1:], merit)
    names = table(labels, INT64)
    return compute(
        best.shape, INT64, lambda index: read(names, (scalar.clamped_lookup(read(best, index), names.size),))
    )
