"""Tells whether a line of text is upside down."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.images import draw_text, to_tensor
from rocm_ep._tools.zoo.sample import Sample

_ANGLES = (0, 180)


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, height, width = shape
    drawn = list(itertools.islice(zip(itertools.cycle(text), itertools.cycle(_ANGLES)), batch))
    images = [draw_text([line], height, width).rotate(angle) for line, angle in drawn]

    def describe(outputs: Sequence[Array]) -> list[str]:
        return [
            f"{line!r}, drawn {'upside down' if angle else 'upright'}: "
            f"{_ANGLES[scores.argmax()]} degrees, score {scores.max():.2f}"
            for (line, angle), scores in zip(drawn, outputs[0], strict=True)
        ]

    return Sample({"x": to_tensor(images)}, describe)
