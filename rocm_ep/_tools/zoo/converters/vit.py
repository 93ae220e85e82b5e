"""A ViT checkpoint, exported with a free batch size."""

from pathlib import Path
from typing import Any

import numpy as np

from rocm_ep._tools.zoo.pytorch import Wrapper, export_checkpoint, export_module


def convert(checkpoint: bytes, folder: Path) -> bytes:
    return export_checkpoint(checkpoint, folder, "ImageClassification", _export)


def _export(model: Any, destination: Path) -> None:
    feeds = {"pixel_values": np.zeros((2, 3, model.config.image_size, model.config.image_size), np.float32)}
    module = Wrapper(model, lambda model, pixels: model(pixels).logits)
    export_module(module, feeds, {"pixel_values": {0: "batch"}}, ["logits"], destination)
