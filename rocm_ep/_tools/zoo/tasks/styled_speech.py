"""Speaks a phrase, given in IPA, in a seeded style. That is no one's voice, so the sound is not speech."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.audio import describe_waveform
from rocm_ep._tools.zoo.sample import Sample

_RATE = 24_000
_STYLE_SHAPE = (1, 256)
_STYLE_SPREAD = 0.1


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    (phonemes,) = shape
    table = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    feeds: dict[str, Array] = {
        "input_ids": np.array([[table[symbol] for symbol in f"${text[0][:phonemes]}$"]], np.int64),
        "style": np.random.default_rng(0).normal(0, _STYLE_SPREAD, _STYLE_SHAPE).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    return Sample(feeds, lambda outputs: [describe_waveform(outputs[0][0], _RATE)])
