"""Names what a photograph shows."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from rocm_ep._graph.model import Array
from rocm_ep._zoo.images import to_tensor
from rocm_ep._zoo.sample import Sample

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_CLASSES_SHOWN = 3


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, height, width = shape
    with Image.open(folder / "photo.png") as photo:
        # Each image of a batch is cropped from another part of the photograph.
        crops = [
            ImageOps.fit(photo.convert("RGB"), (width, height), centering=((index + 1) / (batch + 1), 0.5))
            for index in range(batch)
        ]

    def describe(outputs: Sequence[Array]) -> list[str]:
        labels = json.loads((folder / "config.json").read_bytes())["id2label"]
        lines: list[str] = []
        for logits in outputs[0]:
            odds = np.exp(logits - logits.max())
            best = np.argsort(-odds)[:_CLASSES_SHOWN]
            lines += (f"{odds[index] / odds.sum():6.1%}  {labels[str(index)]}" for index in best)
        return lines

    return Sample({"pixel_values": to_tensor(crops, _IMAGENET_MEAN, _IMAGENET_DEVIATION)}, describe)
