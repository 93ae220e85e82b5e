"""SequenceMap."""

from collections.abc import Sequence

from rocm_ep._base.errors import DeclinedError
from rocm_ep._compiler.operators.containers.stacking import at_hand, chained, element_at
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.flow.iteration import Iteration, iterate
from rocm_ep._compiler.primitives.containers import Listed, Stacked, TensorSequence, Value
from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Graph

_MOST_UNROLLED_ELEMENTS = 16


@operator("SequenceMap", since=17, containers=True)
def sequence_map(
    ctx: Context, sequence: TensorSequence, *others: Tensor | TensorSequence, body: Graph
) -> Sequence[Value]:
    first = at_hand(sequence)
    inputs: list[Tensor | Listed | Stacked] = [first, *(x if isinstance(x, Tensor) else at_hand(x) for x in others)]
    for x in inputs:
        if not isinstance(x, Tensor):
            enough = dims.at_least(x.length, first.length)
            ctx.require(enough, "a sequence has {} tensors instead of {}", x.length, first.length)

    def map_one(inner: Context, position: Dim, so_far: Sequence[Value]) -> Iteration:
        results = inner.inline(body, [x if isinstance(x, Tensor) else element_at(inner, x, position) for x in inputs])
        longer = []
        for done, result in zip(so_far, results, strict=True):
            assert isinstance(done, TensorSequence)
            assert isinstance(result, Tensor)
            longer.append(chained(inner, done, Listed(result.dtype, (result,))))
        return Iteration(longer)

    mapped: Sequence[Value] = [Listed(_element_type(body, name)) for name in body.outputs]
    has_mixed_ranks = any(isinstance(x, Listed) and len({item.rank for item in x.items}) > 1 for x in inputs)
    if not isinstance(first.length, int) or (first.length > _MOST_UNROLLED_ELEMENTS and not has_mixed_ranks):
        return iterate(ctx, first.length, Iteration(mapped), map_one)[0]
    for position in range(first.length):
        mapped = map_one(ctx, position, mapped).carried
    return mapped


def _element_type(body: Graph, name: str) -> DType:
    if name not in body.types or (dtype := body.types[name].dtype) is None:
        raise DeclinedError(f"the type of {name!r} is not known")
    return dtype
