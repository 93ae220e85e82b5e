"""A DETR checkpoint, exported with free batch and image sizes."""

from pathlib import Path
from typing import Any

import numpy as np

from rocm_ep._tools.zoo.pytorch import Wrapper, export_checkpoint, export_module


def convert(checkpoint: bytes, folder: Path) -> bytes:
    return export_checkpoint(checkpoint, folder, "ObjectDetection", _export)


def _export(model: Any, destination: Path) -> None:
    feeds = {"pixel_values": np.zeros((2, 3, 128, 160), np.float32)}
    free = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    export_module(Wrapper(model, _detect), feeds, free, ["logits", "pred_boxes"], destination)


def _detect(model: Any, pixels: Any) -> tuple[Any, Any]:
    found = model(pixels)
    return found.logits, found.pred_boxes
