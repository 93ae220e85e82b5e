"""Embeds sentences, and compares the first with the others."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.sample import Sample


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, length = shape
    sentences = list(itertools.islice(itertools.cycle(text), batch))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    encoded = [tokenizer.encode(sentence) for sentence in sentences]
    ids = np.array([item.ids for item in encoded], np.int64)
    mask = np.array([item.attention_mask for item in encoded], np.int64)

    def describe(outputs: Sequence[Array]) -> list[str]:
        pooled = (outputs[0] * mask[..., None]).sum(axis=1)
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
        ranked = sorted(zip(pooled[1:] @ pooled[0], sentences[1:], strict=True), reverse=True)
        return [
            f"similarity to: {sentences[0]}",
            *(f"{similarity:6.3f}  {sentence}" for similarity, sentence in ranked),
            *(f"closest: {sentence}" for _, sentence in ranked[:1]),
        ]

    return Sample({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}, describe)
