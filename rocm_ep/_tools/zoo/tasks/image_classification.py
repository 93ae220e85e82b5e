"""Names what a photograph shows."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.images import IMAGENET_DEVIATION, IMAGENET_MEAN, crop_photo, to_tensor
from rocm_ep._tools.zoo.sample import Sample

_CLASSES_SHOWN = 3


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    settings = folder / "preprocessor_config.json"
    scaling = json.loads(settings.read_bytes()) if settings.is_file() else {}
    mean, deviation = scaling.get("image_mean", IMAGENET_MEAN), scaling.get("image_std", IMAGENET_DEVIATION)

    def describe(outputs: Sequence[Array]) -> list[str]:
        labels = json.loads((folder / "config.json").read_bytes())["id2label"]
        lines: list[str] = []
        for logits in outputs[0]:
            odds = np.exp(logits - logits.max())
            best = np.argsort(-odds)[:_CLASSES_SHOWN]
            lines += (f"{odds[index] / odds.sum():6.1%}  {labels[str(index)]}" for index in best)
        return lines

    return Sample({"pixel_values": to_tensor(crop_photo(folder, *shape), mean, deviation)}, describe)
