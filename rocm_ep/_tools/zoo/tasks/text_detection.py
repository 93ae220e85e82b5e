"""Finds the lines of text in a picture, from a map of how likely each pixel is to be text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.images import draw_text, to_tensor
from rocm_ep._tools.zoo.sample import Sample

_THRESHOLD = 0.3


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, height, width = shape
    first_lines = (page % len(text) for page in range(batch))
    pages = [draw_text([*text[first:], *text[:first]], height, width) for first in first_lines]
    return Sample({"x": to_tensor(pages)}, _describe)


def _describe(outputs: Sequence[Array]) -> list[str]:
    lines = []
    for likelihood in outputs[0][:, 0]:
        is_text = likelihood > _THRESHOLD
        # The text is level, so each band of rows that holds any is one line.
        bands = np.flatnonzero(np.diff(is_text.any(axis=1), prepend=False, append=False)).reshape(-1, 2)
        lines.append(f"{len(bands)} line{'s' * (len(bands) != 1)} of text")
        for top, bottom in bands:
            columns = np.flatnonzero(is_text[top:bottom].any(axis=0))
            score = likelihood[top:bottom][is_text[top:bottom]].mean()
            lines.append(f"box ({columns[0]}, {top}) to ({columns[-1] + 1}, {bottom}), score {score:.2f}")
    return lines
