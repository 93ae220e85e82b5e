"""Continues a prompt greedily, a token at a time."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from tokenizers import Tokenizer

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.catalogue import MODEL_FILE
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
    pasts, _ = cache_names(config["num_hidden_layers"])
    feeds = _as_declared(token_feeds(ids, 0) | dict.fromkeys(pasts, cache), folder / MODEL_FILE)

    def drive(session: Any) -> list[Array]:
        """Each step's logits, and the tokens as strings, which must be equal rather than close."""
        provider, options = next(iter(session.get_provider_options().items()))
        device = ("cpu", 0) if provider == "CPUExecutionProvider" else ("cuda", int(options["device_id"]))
        decoder = Decoder(session, device, batch, {name: feeds[name] for name in pasts})
        logits = [decoder.step(ids)[:, -1:]]
        while len(logits) < new_tokens:
            logits.append(decoder.step(logits[-1].argmax(axis=-1)))
        return [np.concatenate(logits, axis=1).argmax(axis=-1).astype(str), *logits]

    def describe(outputs: Sequence[Array]) -> list[str]:
        return [repr(tokenizer.decode(row.tolist())) for row in np.concatenate([ids, outputs[0].astype(int)], axis=1)]

    return Sample(feeds, describe, drive)


def _as_declared(feeds: dict[str, Array], model: Path) -> dict[str, Array]:
    """Exporters differ in the cache's type, and in whether they take positions."""
    types = {item.name: item.type.tensor_type.elem_type for item in onnx.load(model).graph.input}
    return {name: feeds[name].astype(onnx.helper.tensor_dtype_to_np_dtype(code)) for name, code in types.items()}
