"""Fills in the masked word of a sentence."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.sample import Sample


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, length = shape
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    encoded = [tokenizer.encode(sentence) for sentence in itertools.islice(itertools.cycle(text), batch)]
    ids = np.array([item.ids for item in encoded], np.int64)
    mask = np.array([item.attention_mask for item in encoded], np.int64)

    def describe(outputs: Sequence[Array]) -> list[str]:
        filled = np.where(ids == tokenizer.token_to_id("[MASK]"), outputs[0].argmax(axis=-1), ids)
        return [tokenizer.decode(row.tolist()) for row in filled]

    return Sample({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}, describe)
