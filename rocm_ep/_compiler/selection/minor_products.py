"""Finds the GEMMs that are too small a share of a network's work to be worth compiling every tiling for.

A convolutional network has some with a row for each image: its classifier, squeeze-and-excitation, time embeddings.
A large tile would need a batch of thousands, and then the convolutions would take nearly all the time.
"""

import enum
from collections import Counter

from rocm_ep._compiler.primitives.dataflow import Region
from rocm_ep._compiler.primitives.tensor import Contraction, Tensor
from rocm_ep._compiler.primitives.timeline import timeline
from rocm_ep._compiler.selection.tiles import GemmShape
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._compiler.symbolic.typical import TypicalSizes

_MINOR_DISPARITY = 200
_NEGLIGIBLE_DISPARITY = 2000


class Share(enum.Enum):
    REAL = enum.auto()
    MINOR = enum.auto()  # the smallest tile will do
    NEGLIGIBLE = enum.auto()  # a GEMV will do


class MinorProducts:
    def __init__(self, region: Region) -> None:
        self._typical = TypicalSizes()
        self._multiplications = Counter[Dim]()  # of the convolutions, by their number of images
        for event in timeline(region):
            if isinstance(event, Tensor) and isinstance(product := event.primitive, Contraction):
                has_taps = sum(tap.extent != 1 for tap in product.depth) > 1
                if len(product.rows) > 2 or (len(product.rows) > 1 and has_taps):
                    self._multiplications[product.rows[0].extent] += self._typical(count(product.loop + product.depth))

    def share_of(self, shape: GemmShape) -> Share:
        if shape.rows not in self._multiplications:
            return Share.REAL
        own = self._typical(shape.batch * shape.rows * shape.columns * shape.depth)
        if _NEGLIGIBLE_DISPARITY * own <= self._multiplications[shape.rows] and not isinstance(shape.rows, int):
            return Share.NEGLIGIBLE
        return Share.MINOR if _MINOR_DISPARITY * own <= self._multiplications[shape.rows] else Share.REAL
