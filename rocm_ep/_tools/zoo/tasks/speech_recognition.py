"""Predicts each token of a transcript, from the speech and the tokens before it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.audio import RATE, read_speech
from rocm_ep._tools.zoo.sample import Sample

PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
_SECONDS, _WINDOW, _HOP, _BANDS = 30, 400, 160, 80
# Slaney's mel scale is linear up to 1 kHz, and logarithmic above.
_KNEE_HERTZ, _KNEE_MEL, _LOG_STEP = 1000, 15, np.log(6.4) / 27
_DECADES_KEPT = 8


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, length = shape
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = [*map(tokenizer.token_to_id, PROMPT), *tokenizer.encode(text[0], add_special_tokens=False).ids][:length]
    feeds = {
        "input_features": np.stack([log_mel(read_speech(folder))] * batch),
        "decoder_input_ids": np.array([tokens] * batch, np.int64),
    }

    def describe(outputs: Sequence[Array]) -> list[str]:
        return [f"heard:{tokenizer.decode(row[len(PROMPT) - 1 :].tolist())}" for row in outputs[0].argmax(axis=-1)]

    return Sample(feeds, describe)


def log_mel(samples: Array) -> Array:
    padded = np.pad(np.pad(samples, (0, _SECONDS * RATE - len(samples))), _WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW + 1)[:-1])) ** 2
    decades = np.log10(np.maximum(_mel_filters() @ power.T, 1e-10))
    scaled: Array = (np.maximum(decades, decades.max() - _DECADES_KEPT) + 4) / 4
    return scaled.astype(np.float32)


def _mel_filters() -> Array:
    mels = np.linspace(0, _KNEE_MEL + np.log(RATE / 2 / _KNEE_HERTZ) / _LOG_STEP, _BANDS + 2)
    edges = _KNEE_HERTZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_STEP))
    hertz = np.fft.rfftfreq(_WINDOW, 1 / RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, corners, (0, 2 / np.ptp(corners), 0)) for corners in triangles])
