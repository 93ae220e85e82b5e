"""A Whisper checkpoint, encoder and decoder in one graph, exported with free batch and text sizes."""

from pathlib import Path
from typing import Any

import numpy as np

from rocm_ep._tools.zoo.pytorch import Wrapper, export_checkpoint, export_module


def convert(checkpoint: bytes, folder: Path) -> bytes:
    return export_checkpoint(checkpoint, folder, "SpeechSeq2Seq", _export)


def _export(model: Any, destination: Path) -> None:
    spectrogram = np.zeros((2, model.config.num_mel_bins, 2 * model.config.max_source_positions), np.float32)
    feeds: dict[str, Any] = {"input_features": spectrogram, "decoder_input_ids": np.ones((2, 4), np.int64)}
    free = {"input_features": {0: "batch"}, "decoder_input_ids": {0: "batch", 1: "sequence"}}
    export_module(Wrapper(model, _predict), feeds, free, ["logits"], destination)


def _predict(model: Any, spectrogram: Any, tokens: Any) -> Any:
    return model(spectrogram, decoder_input_ids=tokens, use_cache=False).logits
