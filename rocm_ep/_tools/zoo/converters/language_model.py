"""A causal language model's checkpoint, exported with its key-value cache."""

from pathlib import Path

from rocm_ep._tools.zoo.pytorch import export_checkpoint, export_language_model


def convert(checkpoint: bytes, folder: Path) -> bytes:
    return export_checkpoint(checkpoint, folder, "CausalLM", export_language_model)
