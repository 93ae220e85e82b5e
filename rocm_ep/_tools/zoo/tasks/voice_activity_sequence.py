"""Finds the speech in many chunks at once."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rocm_ep._tools.zoo.audio import RATE, describe_activity, read_speech
from rocm_ep._tools.zoo.sample import Sample

_CHUNK, _CONTEXT = 512, 64
_STATE_SHAPE = (1, 1, 128)


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    (count,) = shape
    samples = np.pad(read_speech(folder), (_CONTEXT, 0))
    chunks = np.lib.stride_tricks.sliding_window_view(samples, _CONTEXT + _CHUNK)[::_CHUNK][:count]
    feeds = {"input": np.array(chunks), **{name: np.zeros(_STATE_SHAPE, np.float32) for name in ("h", "c")}}
    return Sample(feeds, lambda outputs: describe_activity(outputs[0], _CHUNK / RATE))
