"""Scores a picture with a classifier that has seeded weights, so its classes mean nothing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.images import draw_text, to_tensor
from rocm_ep._tools.zoo.sample import Sample

_LINES = ("Seeded weights", "have no classes,", "but every layer", "shapes the scores")


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, height, width = shape
    tint = np.linspace(-1, 0, width, dtype=np.float32) * np.arange(3, dtype=np.float32)[:, None, None]
    return Sample({"image": to_tensor([draw_text(_LINES, height, width)] * batch) + tint}, _describe)


def _describe(outputs: Sequence[Array]) -> list[str]:
    scores = outputs[-1].ravel()
    return [f"{len(scores)} scores, from {scores.min():.3g} to {scores.max():.3g}"]
