"""Support vector machines."""

import itertools
from collections.abc import Sequence

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.ml.coupling import coupled_probabilities
from rocm_ep._compiler.operators.ml.features import FEATURE_TYPES, ML, dot_products, feature_rows, table, weight_rows
from rocm_ep._compiler.operators.ml.scores import (
    best_labels,
    both_classes,
    complement,
    negated,
    transformed,
    unsupported_scores,
)
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, from_array
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT32, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Array, Node

_LEAST_PROBABILITY = 1e-7


def _unsupported(node: Node) -> str | None:
    return unsupported_scores(node) or only("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")(node)


def _similarities(ctx: Context, rows: Tensor, vectors: Array, kind: str, parameters: Sequence[float]) -> Tensor:
    """The kernel function, of each sample and each support vector."""
    ctx.require(len(parameters) in (0, 3), "kernel_params has {} values instead of 3", len(parameters))
    gamma, offset, degree = parameters or (0.0, 0.0, 0.0)
    if kind == "RBF":
        # Expanding the square would make this a matrix product, and lose the digits of the nearest vectors.
        ctx.require_equal(rows.shape[1], vectors.shape[1], "the input has {} features instead of {}")
        centres = from_array(vectors)

        def square(index: Index, feature: Index) -> Expression:
            difference = scalar.subtract(read(rows, (index[0], *feature)), read(centres, (index[1], *feature)))
            return scalar.multiply(difference, difference)

        distances = reduce(Reducer.SUM, (rows.shape[0], len(vectors)), vectors.shape[1:], square)
        return ctx.elementwise(
            lambda distance: scalar.call(functions.EXP, scalar.multiply(distance, -gamma)), distances
        )

    def similarity(product: Expression) -> Expression:
        value = scalar.add(scalar.multiply(product, gamma), offset)
        return scalar.call(functions.POWER, value, degree) if kind == "POLY" else scalar.call(functions.TANH, value)

    products = dot_products(ctx, rows, vectors)
    return products if kind == "LINEAR" else ctx.elementwise(similarity, products)


@operator("SVMRegressor", domain=ML, types=FEATURE_TYPES, declines=_unsupported)
def svm_regressor(
    ctx: Context,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    n_supports: int = 0,
    support_vectors: Sequence[float] = (),
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (),
    one_class: int = 0,
    post_transform: str = "NONE",  # ONNX Runtime ignores it
) -> Tensor:
    ctx.require(len(rho) > 0, "rho is empty")
    rows = feature_rows(ctx, x)
    if n_supports > 0:
        vectors = weight_rows(ctx, support_vectors, n_supports, "support_vectors")
        rows, coefficients = _similarities(ctx, rows, vectors, kernel_type, kernel_params), coefficients[:n_supports]

    def prediction(total: Expression) -> Expression:
        score = scalar.add(total, rho[0])
        return scalar.where(scalar.less(0, score), scalar.constant(1, FLOAT32), -1) if one_class else score

    return ctx.elementwise(prediction, dot_products(ctx, rows, weight_rows(ctx, coefficients, 1, "coefficients")))


@operator("SVMClassifier", domain=ML, types=FEATURE_TYPES, declines=_unsupported)
def svm_classifier(
    ctx: Context,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    vectors_per_class: Sequence[int] = (),
    support_vectors: Sequence[float] = (),
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (),
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    rows, classes = feature_rows(ctx, x), len(classlabels_ints)
    if not any(vectors_per_class):
        ctx.require(len(rho) > 0, "rho is empty")
        sums = dot_products(ctx, rows, weight_rows(ctx, coefficients, classes, "coefficients"))
        scores = ctx.elementwise(lambda total: scalar.add(total, rho[0]), sums)
        labels = best_labels(scores, classlabels_ints)
        if classes == 2 and not prob_a:
            labels = _favouring_the_second(scores, labels, classlabels_ints[1], min(coefficients) >= 0)
        return labels, transformed(ctx, scores, post_transform)

    pairs = classes * (classes - 1) // 2
    is_valid = len(vectors_per_class) == classes > 1 and min(vectors_per_class) >= 0
    ctx.require(is_valid, "it needs two classes or more, and a count of vectors for each")
    for name, values in (("rho", rho), *((("prob_a", prob_a), ("prob_b", prob_b)) if prob_a else ())):
        ctx.require(len(values) >= pairs, name + " has {} values for {} pairs of classes", len(values), pairs)
    vectors = weight_rows(ctx, support_vectors, sum(vectors_per_class), "support_vectors")
    similarities = _similarities(ctx, rows, vectors, kernel_type, kernel_params)
    sums = dot_products(ctx, similarities, _weights_by_pair(ctx, coefficients, vectors_per_class))
    decisions = ctx.elementwise(scalar.add, sums, table(rho[:pairs]))
    labels = best_labels(_votes(decisions, classes), classlabels_ints)
    if prob_a:
        odds = _pairwise_probabilities(ctx, decisions, classes, prob_a[:pairs], prob_b[:pairs])
        return labels, transformed(ctx, coupled_probabilities(ctx, odds), post_transform)
    if classes > 2:
        return labels, transformed(ctx, decisions, post_transform)
    return labels, both_classes(decisions, post_transform, negated if post_transform == "NONE" else complement)


def _favouring_the_second(scores: Tensor, labels: Tensor, second: int, weights_are_positive: bool) -> Tensor:
    """Between two classes with no support vectors, ONNX Runtime picks the second whenever either score is high."""

    def label(index: Index) -> Expression:
        best = scalar.maximum(read(scores, (*index, 0)), read(scores, (*index, 1)))
        is_high = scalar.at_least(best, 0.5) if weights_are_positive else scalar.less(0, best)
        return scalar.where(is_high, second, read(labels, index))

    return compute(labels.shape, INT64, label)


def _weights_by_pair(ctx: Context, coefficients: Sequence[float], counts: Sequence[int]) -> Array:
    """A row for each pair of classes. Each vector has a coefficient for every class but its own."""
    ends, others = list(itertools.accumulate(counts)), len(counts) - 1
    needed = others * ends[-1]
    ctx.require(len(coefficients) >= needed, "it has {} coefficients instead of {}", len(coefficients), needed)
    given = np.array(coefficients[:needed], FLOAT32).reshape(others, ends[-1])
    spans = [slice(end - count, end) for end, count in zip(ends, counts, strict=True)]
    weights = np.zeros((len(counts) * others // 2, ends[-1]), FLOAT32)
    for row, (first, second) in zip(weights, itertools.combinations(range(len(counts)), 2), strict=True):
        row[spans[first]], row[spans[second]] = given[second - 1, spans[first]], given[first, spans[second]]
    return weights


def _of_pair(by_pair: Tensor, classes: int, sample: Dim, one: Dim, other: Dim) -> Expression:
    """0 where the two are one class."""
    first, second = dims.minimum(one, other), dims.maximum(one, other)
    pair = dims.floor_div(first * (2 * classes - 1 - first), 2) + second - first - 1
    return read(by_pair, (sample, pair), scalar.condition(1 - dims.equal(one, other)))


def _votes(decisions: Tensor, classes: int) -> Tensor:
    """How many others each class beats. A positive decision favours the first of its pair."""

    def wins(index: Index, other: Index) -> Expression:
        first_wins = scalar.less(0, _of_pair(decisions, classes, index[0], index[1], other[0]))
        is_second = scalar.condition(dims.less(other[0], index[1]))
        return scalar.cast(scalar.where(is_second, scalar.logical_not(first_wins), first_wins), INT32)

    return reduce(Reducer.SUM, (decisions.shape[0], classes), (classes,), wins)


def _pairwise_probabilities(
    ctx: Context, decisions: Tensor, classes: int, slopes: Sequence[float], offsets: Sequence[float]
) -> Tensor:
    """By Platt's scaling. Element (sample, i, j) is the chance of class i against class j, or 0 if they are one."""

    def of_first(decision: Expression, slope: Expression, offset: Expression) -> Expression:
        chance = scalar.call(functions.SIGMOID, negated(scalar.add(scalar.multiply(decision, slope), offset)))
        return scalar.clamp(chance, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)

    by_pair = ctx.elementwise(of_first, decisions, table(slopes), table(offsets))

    def element(index: Index) -> Expression:
        chance = _of_pair(by_pair, classes, *index)
        return scalar.where(scalar.condition(dims.less(index[2], index[1])), complement(chance), chance)

    return compute((decisions.shape[0], classes, classes), FLOAT32, element)
