"""Offers a convolution to the vendor's DNN library, for exactly the shapes where a tuner found that faster."""

from dataclasses import dataclass

from rocm_ep._compiler.primitives.tensor import Convolution, Tensor
from rocm_ep._compiler.selection.criteria import Criteria
from rocm_ep._compiler.selection.matrix_unit import MatrixUnit
from rocm_ep._compiler.selection.tuning import Convolver, Label, tuner_label
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._compiler.tuning_file import CONVOLUTION, DEFAULT, LIBRARY, SIZE_LIMIT


@dataclass(frozen=True)
class LibraryOffer:
    """It lapses unless the schedule leaves the tensors in memory as the library needs them."""

    condition: Dim
    label: Label  # in a tuner's plan, of the library's call,
    own_label: Label  # and of our own kernel


def offer_to_library(
    criteria: Criteria, result: Tensor, convolution: Convolution, unit: MatrixUnit
) -> LibraryOffer | None:
    x, w, convolver = convolution.x, convolution.w, criteria.tuning.convolver
    key = " ".join(map(str, (CONVOLUTION, unit.dtype.name, unit.atom.name, *w.shape, *convolution.geometry)))
    winners = [winner for winner in criteria.tuning.winners.get(key, ()) if winner.tiling == LIBRARY]
    if not winners and convolver is None:
        return None
    sizes = (x.shape[0], *x.shape[2:])
    batch, height, width = (dims.minimum(size, SIZE_LIMIT) for size in sizes)
    shape = (batch * SIZE_LIMIT + height) * SIZE_LIMIT + width
    is_tuned = dims.any_of(dims.equal(shape, dims.clamp(shape, won.fewest_rows, won.most_rows)) for won in winners)
    in_range = (dims.equal(size, dims.clamp(size, 1, SIZE_LIMIT - 1)) for size in sizes)
    wanted = 1 if convolver is Convolver.DNN_LIBRARY else is_tuned
    labels = (tuner_label(key, shape, way) if convolver else Label() for way in (LIBRARY, DEFAULT))
    return LibraryOffer(dims.all_of([wanted, dims.less(0, result.size), *in_range]), *labels)
