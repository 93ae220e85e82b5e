"""Pictures of text, and pictures as tensors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from rocm_ep._graph.model import Array

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_MARGIN = 6
_LINE_HEIGHT = 48


def draw_text(lines: Sequence[str], height: int, width: int) -> Image.Image:
    """As many of `lines` as fit, black on white. What is too wide is cut off."""
    image = Image.new("RGB", (width, height), "white")
    rows = max(1, min(len(lines), height // _LINE_HEIGHT))
    font = ImageFont.load_default(min(height, _LINE_HEIGHT) * 0.6)
    for row, line in enumerate(lines[:rows]):
        ImageDraw.Draw(image).text((_MARGIN, (row + 0.5) * height / rows), line, "black", font, anchor="lm")
    return image


def crop_photo(folder: Path, batch: int, height: int, width: int) -> list[Image.Image]:
    """Each image of the batch comes from another part of the model's photograph."""
    with Image.open(folder / "photo.png") as photo:
        centres = ((index + 1) / (batch + 1) for index in range(batch))
        return [ImageOps.fit(photo.convert("RGB"), (width, height), centering=(centre, 0.5)) for centre in centres]


def to_tensor(
    images: Sequence[Image.Image], mean: float | Sequence[float] = 0.5, deviation: float | Sequence[float] = 0.5
) -> Array:
    """A normalised float32 NCHW batch."""
    pixels = np.stack([np.asarray(image) for image in images]) / 255
    return np.ascontiguousarray(((pixels - np.array(mean)) / np.array(deviation)).transpose(0, 3, 1, 2), np.float32)
