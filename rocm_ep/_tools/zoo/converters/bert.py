"""A masked language model's checkpoint, exported with free batch and sequence sizes."""

from pathlib import Path
from typing import Any

import numpy as np

from rocm_ep._tools.zoo.pytorch import Wrapper, export_checkpoint, export_module


def convert(checkpoint: bytes, folder: Path) -> bytes:
    return export_checkpoint(checkpoint, folder, "MaskedLM", _export)


def _export(model: Any, destination: Path) -> None:
    feeds = {name: np.ones((2, 8), np.int64) for name in ("input_ids", "attention_mask", "token_type_ids")}
    free = {name: {0: "batch", 1: "sequence"} for name in feeds}
    export_module(Wrapper(model, lambda model, *inputs: model(*inputs).logits), feeds, free, ["logits"], destination)
