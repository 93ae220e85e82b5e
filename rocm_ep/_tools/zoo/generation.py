"""Steps through a language model whose key-value cache is among its inputs and outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rocm_ep._graph.model import Array

_PAST, _PRESENT = "past_key_values", "present"


def cache_names(layers: int) -> tuple[list[str], list[str]]:
    """The cache's inputs, and the outputs that continue them."""
    parts = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    return [f"{_PAST}.{part}" for part in parts], [f"{_PRESENT}.{part}" for part in parts]


def token_feeds(tokens: Array, past: int) -> dict[str, Array]:
    """The inputs apart from the cache, for `tokens` that follow `past` others."""
    batch, length = tokens.shape
    return {
        "input_ids": np.ascontiguousarray(tokens),
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length, dtype=np.int64), (batch, 1)),
    }


def empty_cache(session: Any, batch: int) -> dict[str, Array]:
    return {
        item.name: np.zeros(
            (batch, item.shape[1], 0, item.shape[3]), np.float16 if item.type == "tensor(float16)" else np.float32
        )
        for item in session.get_inputs()
        if item.name.startswith(_PAST)
    }


class Decoder:
    """One generation, on a session of ours or of onnxruntime's. The cache stays on `device` between steps."""

    def __init__(
        self, session: Any, device: tuple[str, int], batch: int = 1, empty: dict[str, Array] | None = None
    ) -> None:
        """`empty` is the first step's cache, for a model that does not declare its sizes."""
        self._session, self._device = session, device
        self._empty = empty or empty_cache(session, batch)
        self._pasts, self._presents = cache_names(len(self._empty) // 2)
        self._inputs = {item.name for item in session.get_inputs()}
        self._cache: list[Any] = []
        self._length = 0

    def step(self, tokens: Array, given: Mapping[str, Any] | None = None) -> Array:
        """The logits that follow `tokens`. `given` has an OrtValue for each of the model's other inputs."""
        binding = self._session.io_binding()
        for name, array in (token_feeds(tokens, self._length) | ({} if self._cache else self._empty)).items():
            if name in self._inputs:
                binding.bind_cpu_input(name, array)
        for name, value in (*zip(self._pasts, self._cache, strict=False), *(given or {}).items()):
            binding.bind_ortvalue_input(name, value)
        binding.bind_output("logits")
        for name in self._presents:
            binding.bind_output(name, *self._device)
        self._session.run_with_iobinding(binding)
        logits, *self._cache = binding.get_outputs()
        self._binding = binding  # onnxruntime's outputs live only as long as it does
        self._length += tokens.shape[1]
        return np.array(logits.numpy())
