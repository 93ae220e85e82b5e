"""Speech as files and as tensors."""

import io
import json
import wave
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rocm_ep._graph.model import Array

RATE = 16_000
_FULL_SCALE = 32_767
_NO_NOISE = (0, 1, 0)  # Piper's scales: of the noise, the durations, and the durations' noise


def read_speech(folder: Path) -> Array:
    with wave.open(str(folder / "speech.wav")) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / _FULL_SCALE


def encode_speech(samples: Array) -> bytes:
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * _FULL_SCALE).astype("<i2").tobytes())
    return content.getvalue()


def resample(samples: Array, rate: int, new_rate: int) -> Array:
    length = len(samples) * new_rate // rate
    return (np.fft.irfft(np.fft.rfft(samples), length) * length / len(samples)).astype(np.float32)


def piper_feeds(folder: Path, phrases: Sequence[str]) -> dict[str, Array]:
    """For phrases in IPA, and the voice that the folder's voice.json describes. They ask for no randomness."""
    table = json.loads((folder / "voice.json").read_bytes())["phoneme_id_map"]
    rows = [[table[symbol][0] for symbol in "_".join(f"^{phrase}$")] for phrase in phrases]
    lengths = np.array([len(row) for row in rows], np.int64)
    ids = np.array([row + [0] * (lengths.max() - len(row)) for row in rows], np.int64)
    return {"input": ids, "input_lengths": lengths, "scales": np.array(_NO_NOISE, np.float32)}


def describe_waveform(samples: Array, rate: int) -> str:
    return f"{len(samples) / rate:.2f} s of sound, RMS {np.sqrt(np.mean(np.square(samples, dtype=np.float64))):.2g}"


def describe_activity(likelihoods: Array, seconds_each: float) -> list[str]:
    spans = np.flatnonzero(np.diff(likelihoods > 0.5, prepend=False, append=False)).reshape(-1, 2) * seconds_each
    return [f"speech from {start:.1f} s to {end:.1f} s" for start, end in spans] or ["no speech"]
