"""Finds the speech in a stream, a chunk at a time, carrying a recurrent state."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.audio import RATE, describe_activity, read_speech, resample
from rocm_ep._tools.zoo.sample import Sample

_CHUNK_SECONDS, _CONTEXT_SECONDS = 0.032, 0.004
_STATE_SIZE = 128


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    """The shape is the streams, the chunks of each, and the sampling rate. Each stream starts a little later."""
    streams, count, rate = shape
    step, context = round(_CHUNK_SECONDS * rate), round(_CONTEXT_SECONDS * rate)
    samples = np.pad(resample(read_speech(folder), RATE, rate), (context, 0))
    windows = np.lib.stride_tricks.sliding_window_view(samples, context + step)[::step]
    chunks = [np.array(windows[first : first + streams]) for first in range(count)]
    feeds = {"input": chunks[0], "state": np.zeros((2, streams, _STATE_SIZE), np.float32), "sr": np.array(rate)}

    def drive(session: Any) -> list[Array]:
        state, likelihoods = feeds["state"], []
        for chunk in chunks:
            likelihood, state = session.run(None, feeds | {"input": chunk, "state": state})
            likelihoods.append(likelihood)
        return [np.concatenate(likelihoods, axis=1), state]

    return Sample(feeds, lambda outputs: describe_activity(outputs[0][0], _CHUNK_SECONDS), drive)
