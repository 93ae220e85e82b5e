"""Finds the GEMMs that are not worth compiling large tiles for.

A convolutional network has some with a row for each image: its classifier, squeeze-and-excitation, time embeddings.
A large tile would need a batch of thousands, and then the convolutions would take nearly all the time.
"""

from collections import Counter

from rocm_ep._compiler.primitives.dataflow import Region
from rocm_ep._compiler.primitives.tensor import Contraction, Tensor
from rocm_ep._compiler.primitives.timeline import timeline
from rocm_ep._compiler.selection.tiles import GemmShape
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._compiler.symbolic.typical import TypicalSizes

_LEAST_DISPARITY = 200


class MinorProducts:
    def __init__(self, region: Region) -> None:
        self._typical = TypicalSizes()
        self._multiplications = Counter[Dim]()  # of the convolutions, by their number of images
        for event in timeline(region):
            if isinstance(event, Tensor) and isinstance(product := event.primitive, Contraction):
                is_convolution = len(product.rows) > 1 and sum(tap.extent != 1 for tap in product.depth) > 1
                if is_convolution:
                    self._multiplications[product.rows[0].extent] += self._typical(count(product.loop + product.depth))

    def __contains__(self, shape: GemmShape) -> bool:
        if shape.rows not in self._multiplications:
            return False
        own = self._typical(shape.batch * shape.rows * shape.columns * shape.depth)
        return _LEAST_DISPARITY * own <= self._multiplications[shape.rows]
