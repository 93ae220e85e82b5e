"""Speaks phrases, given in IPA, with a Piper voice."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.audio import describe_waveform, piper_feeds
from rocm_ep._tools.zoo.sample import Sample


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, phonemes = shape
    phrases = [phrase[:phonemes] for phrase in itertools.islice(itertools.cycle(text), batch)]
    rate = json.loads((folder / "voice.json").read_bytes())["audio"]["sample_rate"]

    def describe(outputs: Sequence[Array]) -> list[str]:
        spoken = zip(phrases, outputs[0], strict=True)
        return [f"/{phrase}/: {describe_waveform(samples.ravel(), rate)}" for phrase, samples in spoken]

    return Sample(piper_feeds(folder, phrases), describe)
