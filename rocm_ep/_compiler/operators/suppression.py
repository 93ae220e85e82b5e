"""NonMaxSuppression."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.selection import chosen_positions
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, row_major
from rocm_ep._compiler.primitives.dtypes import FLOAT32, INT64, lowest
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Suppression, Tensor
from rocm_ep._compiler.primitives.whole import sort
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables, unflatten
from rocm_ep._compiler.symbolic.polynomial import Dim

_Box = list[tuple[Expression, Expression]]  # from and to, along each axis


@operator("NonMaxSuppression", since=10, types={FLOAT32}, declines=only("center_point_box", 0, 1))
def non_max_suppression(
    ctx: Context,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    ctx.require(boxes.rank == scores.rank == 3, "the boxes have rank {}, and the scores {}", boxes.rank, scores.rank)
    ctx.require_equal(boxes.shape[2], 4, "a box has {} coordinates instead of {}")
    ctx.require_equal(boxes.shape[0], scores.shape[0], "batch sizes {} and {} differ")
    count = ctx.require_equal(boxes.shape[1], scores.shape[2], "there are {} boxes and {} scores")
    limit = 0 if most is None else dims.clamp(ctx.value(most, "max_output_boxes_per_class"), 0, count)
    threshold = scalar.constant(0, FLOAT32) if overlap is None else read(ctx.scalar(overlap, "iou_threshold"), ())

    def is_eligible(score: Expression) -> Expression:
        if least_score is None:
            return scalar.equal(score, score)
        return scalar.less(read(ctx.scalar(least_score, "score_threshold"), ()), score)

    # A NaN would sort first, and the kernel stops at the first candidate that is not eligible.
    numbers = ctx.elementwise(lambda score: scalar.where(scalar.equal(score, score), score, lowest(FLOAT32)), scores)
    ranked, origins = sort(numbers, descending=True)

    def box(row: Index, rank: Dim) -> _Box:
        position = scalar.lookup(read(origins, (*row, rank)), count)
        return _corners([read(boxes, (row[0], position, i)) for i in range(4)], centred=bool(center_point_box))

    *rows, earlier, candidate = new_variables((*scores.shape[:2], count, count))
    row = index_of(rows)
    overlaps = scalar.less(threshold, _intersection_over_union(box(row, earlier.dim), box(row, candidate.dim)))
    primitive = Suppression(tuple(rows), earlier, candidate, is_eligible(read(ranked, (*row, candidate.dim))), overlaps)
    kept = Tensor((*scores.shape[:2], limit), INT64, primitive, row_major(3))
    places, _ = chosen_positions(ctx, kept.size, lambda at: scalar.at_least(read(kept, unflatten(at, kept.shape)), 0))

    def element(index: Index) -> Expression:
        image, kind, slot = unflatten(scalar.lookup(read(places, index[:1]), kept.size), kept.shape)
        origin = read(origins, (image, kind, scalar.lookup(read(kept, (image, kind, slot)), count)))
        is_box = scalar.condition(dims.equal(index[1], 2))
        return scalar.where(is_box, origin, scalar.integer(dims.pick(index[1], (image, kind))))

    return compute((places.size, 3), INT64, element)


def _corners(values: list[Expression], *, centred: bool) -> _Box:
    pairs = list(zip(values[:2], values[2:], strict=True))
    if centred:
        halves = [(centre, scalar.multiply(size, 0.5)) for centre, size in pairs]
        return [(scalar.subtract(centre, half), scalar.add(centre, half)) for centre, half in halves]
    return [(scalar.minimum(a, b), scalar.maximum(a, b)) for a, b in pairs]


def _area(box: _Box) -> Expression:
    return scalar.multiply(*(scalar.maximum(scalar.subtract(end, start), 0) for start, end in box))


def _intersection_over_union(a: _Box, b: _Box) -> Expression:
    shared = _area([(scalar.maximum(p[0], q[0]), scalar.minimum(p[1], q[1])) for p, q in zip(a, b, strict=True)])
    ratio = scalar.divide(shared, scalar.subtract(scalar.add(_area(a), _area(b)), shared))
    return scalar.where(scalar.less(0, shared), ratio, 0)
