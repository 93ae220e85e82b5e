"""Linear models."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.ml.features import FEATURE_TYPES, ML, dot_products, feature_rows, table, weight_rows
from rocm_ep._compiler.operators.ml.scores import best_labels, both_classes, complement, transformed, unsupported_scores
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor


def _scores(ctx: Context, x: Tensor, coefficients: Sequence[float], intercepts: Sequence[float], count: int) -> Tensor:
    sums = dot_products(ctx, feature_rows(ctx, x), weight_rows(ctx, coefficients, count, "coefficients"))
    return ctx.elementwise(scalar.add, sums, table(intercepts)) if len(intercepts) == count else sums


@operator("LinearRegressor", domain=ML, types=FEATURE_TYPES, declines=unsupported_scores)
def linear_regressor(
    ctx: Context,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    targets: int = 1,
    post_transform: str = "NONE",
) -> Tensor:
    return transformed(ctx, _scores(ctx, x, coefficients, intercepts, targets), post_transform)


@operator("LinearClassifier", domain=ML, types=FEATURE_TYPES, declines=unsupported_scores)
def linear_classifier(
    ctx: Context,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    classes = len(intercepts) or len(classlabels_ints)
    scores = _scores(ctx, x, coefficients, intercepts, classes)
    if classes > 1:
        ctx.require(len(classlabels_ints) >= classes, "it has {} labels for {} classes", len(classlabels_ints), classes)
        return best_labels(scores, classlabels_ints[:classes]), transformed(ctx, scores, post_transform)
    is_pair = len(classlabels_ints) == 2
    no, yes = map(scalar.integer, classlabels_ints if is_pair else (0, 1))
    labels = compute(scores.shape[:1], INT64, lambda at: scalar.where(scalar.less(0, read(scores, (*at, 0))), yes, no))
    if is_pair:
        return labels, both_classes(scores, post_transform, complement)
    return labels, transformed(ctx, scores, post_transform)
