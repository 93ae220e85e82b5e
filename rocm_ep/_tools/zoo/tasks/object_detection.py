"""Finds the objects in a photograph."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.images import IMAGENET_DEVIATION, IMAGENET_MEAN, crop_photo, to_tensor
from rocm_ep._tools.zoo.sample import Sample

_LEAST_SCORE = 0.7


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, height, width = shape

    def describe(outputs: Sequence[Array]) -> list[str]:
        labels = json.loads((folder / "config.json").read_bytes())["id2label"]
        logits, boxes = outputs
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        scores = (odds / odds.sum(axis=-1, keepdims=True))[..., :-1]  # the last class is "nothing"
        lines = []
        for image, query, label in np.argwhere(scores > _LEAST_SCORE):
            x, y, across, down = boxes[image, query] * (width, height, width, height)
            box = f"{across:.0f}x{down:.0f} around ({x:.0f}, {y:.0f})"
            lines.append(f"{scores[image, query, label]:6.1%}  {labels[str(label)]}, {box}")
        return lines or ["nothing found"]

    photos = crop_photo(folder, batch, height, width)
    return Sample({"pixel_values": to_tensor(photos, IMAGENET_MEAN, IMAGENET_DEVIATION)}, describe)
