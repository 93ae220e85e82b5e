"""Continues a prompt greedily, a token at a time."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.generation import Decoder, cache_names, token_feeds
from rocm_ep._tools.zoo.sample import Sample


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    """The shape is the prompts, the tokens of each, and the tokens to generate."""
    batch, length, new_tokens = shape
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompts = [tokenizer.encode(prompt).ids[:length] for prompt in itertools.islice(itertools.cycle(text), batch)]
    ids = np.array(prompts, np.int64)
    config = json.loads((folder / "config.json").read_bytes())
    cache = np.zeros((batch, config["num_key_value_heads"], 0, config["hidden_size"] // config["num_attention_heads"]))

    def drive(session: Any) -> list[Array]:
        """Each step's logits, and the tokens as strings, which must be equal rather than close."""
        provider, options = next(iter(session.get_provider_options().items()))
        device = ("cpu", 0) if provider == "CPUExecutionProvider" else ("cuda", int(options["device_id"]))
        decoder = Decoder(session, device, batch)
        logits = [decoder.step(ids)]
        while len(logits) < new_tokens:
            logits.append(decoder.step(logits[-1].argmax(axis=-1)))
        return [np.concatenate(logits, axis=1).argmax(axis=-1).astype(str), *logits]

    def describe(outputs: Sequence[Array]) -> list[str]:
        return [repr(tokenizer.decode(row.tolist())) for row in np.concatenate([ids, outputs[0].astype(int)], axis=1)]

    pasts, _ = cache_names(config["num_hidden_layers"])
    return Sample(token_feeds(ids, 0) | dict.fromkeys(pasts, cache.astype(np.float32)), describe, drive)
