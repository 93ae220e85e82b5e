"""Finds an image's axes again where an exporter has merged them for a normalisation."""

from rocm_ep._compiler.primitives.build import before_reshaping, reshaped
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, product


def unmerged(x: Tensor, first_axis: int) -> Tensor:
    """The same elements, with the axes from `first_axis` on as they were before a Reshape merged them.

    Exporters spell a GroupNorm by merging each group's channels with the pixels. No order of the merged axis is
    channels-last, so whatever is computed from it would have to be transposed twice.
    """
    rest, split = product(x.shape[first_axis:]), list[Dim]()
    for size in reversed(before_reshaping(x).shape[2:]):
        if (left := dims.exact_quotient(rest, size)) is None:
            break
        rest, split = left, [size, *split]
    if before_reshaping(x) is x or not split:
        return x
    result = reshaped(x, (*x.shape[:first_axis], rest, *split))
    varying = [axis for axis in result.order if result.shape[axis] != 1]
    return x if varying == sorted(varying) else result
