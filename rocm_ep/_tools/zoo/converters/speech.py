"""A sentence between silences, spoken by a Piper voice on the CPU, as a WAV file."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from rocm_ep._tools.zoo.audio import RATE, encode_speech, piper_feeds, resample

_SENTENCE = "ðə kˈæt ɪz ɐslˈiːp ɔnðə sˈoʊfə."  # noqa: RUF001 (IPA for "The cat is asleep on the sofa.")
_SILENT_SECONDS = 0.5


def convert(voice: bytes, folder: Path) -> bytes:
    session = onnxruntime.InferenceSession(voice, providers=["CPUExecutionProvider"])
    (spoken,) = session.run(None, piper_feeds(folder, [_SENTENCE]))
    rate = json.loads((folder / "voice.json").read_bytes())["audio"]["sample_rate"]
    padded = np.pad(resample(spoken.ravel(), rate, RATE), int(_SILENT_SECONDS * RATE))
    return encode_speech(padded + np.random.default_rng(0).normal(0, 1e-3, len(padded)))  # no real room is silent
