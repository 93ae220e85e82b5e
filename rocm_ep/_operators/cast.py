"""Changes of element type."""

from rocm_ep._graph.value_types import DTYPES
from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import operator
from rocm_ep._primitives import scalar
from rocm_ep._primitives.dtypes import DType
from rocm_ep._primitives.tensor import Tensor


def converted(ctx: Context, x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else ctx.elementwise(lambda value: scalar.cast(value, dtype), x, dtype=dtype)


@operator("Cast", since=6)
def cast(ctx: Context, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(ctx, x, DTYPES[to])


@operator("CastLike", since=15)
def cast_like(ctx: Context, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(ctx, x, like.dtype)
