"""Transcribes greedily with a merged decoder: one branch takes the prompt, and the other a token and the caches."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.audio import read_speech
from rocm_ep._tools.zoo.sample import Sample
from rocm_ep._tools.zoo.tasks.speech_recognition import PROMPT, log_mel


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    """The shape is the recordings, how many of the encoder's 1,500 frames are kept, and the tokens to generate."""
    batch, frames, new_tokens = shape
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    config = json.loads((folder / "config.json").read_bytes())
    heads, layers = config["decoder_attention_heads"], range(config["decoder_layers"])
    parts = [
        f"{layer}.{side}.{part}" for layer in layers for side in ("decoder", "encoder") for part in ("key", "value")
    ]
    empty = np.zeros((batch, heads, 0, config["d_model"] // heads), np.float32)
    first = {
        "input_ids": np.array([list(map(tokenizer.token_to_id, PROMPT))] * batch, np.int64),
        "encoder_hidden_states": np.concatenate([_encode(folder)[:, :frames]] * batch),
        "use_cache_branch": np.array([False]),
        **{f"past_key_values.{part}": empty for part in parts},
    }

    def drive(session: Any) -> list[Array]:
        """Each step's logits, and the tokens as strings, which must be equal rather than close."""
        feeds, steps, carried = first, list[Array](), parts
        while len(steps) < new_tokens:
            logits, *caches = session.run(["logits", *(f"present.{part}" for part in carried)], feeds)
            steps.append(logits[:, -1:])
            feeds = feeds | {f"past_key_values.{part}": cache for part, cache in zip(carried, caches, strict=True)}
            feeds |= {"input_ids": steps[-1].argmax(axis=-1), "use_cache_branch": np.array([True])}
            carried = [part for part in parts if "decoder" in part]  # only the first run gives the encoder's
        return [np.concatenate(steps, axis=1).argmax(axis=-1).astype(str), *steps]

    def describe(outputs: Sequence[Array]) -> list[str]:
        return [f"heard:{tokenizer.decode(row.tolist())}" for row in outputs[0].astype(int)]

    return Sample(first, describe, drive)


@functools.lru_cache(maxsize=1)
def _encode(folder: Path) -> Array:
    """On the CPU, since the decoder is the model under test."""
    encoder = onnxruntime.InferenceSession(folder / "encoder.onnx", providers=["CPUExecutionProvider"])
    states: Array = encoder.run(None, {"input_features": log_mel(read_speech(folder))[None]})[0]
    return states
