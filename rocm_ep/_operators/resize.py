"""Resize."""

from rocm_ep._graph.model import Node
from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import DeclinedError, only, operator
from rocm_ep._primitives.build import compute
from rocm_ep._primitives.rewrite import read
from rocm_ep._primitives.tensor import Tensor
from rocm_ep._symbolic import operations as dims


def _only_repetition(node: Node) -> str | None:
    if (node.attributes.get("coordinate_transformation_mode"), node.attributes.get("nearest_mode")) != (
        "asymmetric",
        "floor",
    ):
        return "only asymmetric coordinates, rounded down, are supported"
    return only("mode", "nearest")(node)


@operator("Resize", since=11, declines=_only_repetition)
def resize(
    ctx: Context,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    *,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    mode: str = "nearest",
    cubic_coeff_a: float = -0.75,
) -> Tensor:
    known = None if scales is None else ctx.constant(scales)
    if known is None or known.shape != (x.rank,) or any(scale < 1 or scale % 1 for scale in known):
        raise DeclinedError("only constant whole scales are supported")
    repeats = [int(scale) for scale in known]
    shape = [size * repeat for size, repeat in zip(x.shape, repeats, strict=True)]
    return compute(shape, x.dtype, lambda index: read(x, [*map(dims.floor_div, index, repeats)]))
