"""Calls a session in the ways that generation does. The cache stays on the GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._tools.bench.case import PROMPT_CHUNK, BenchCase, Feeds, Outputs
from rocm_ep._tools.zoo.generation import Decoder, cache_names, empty_cache

Upload = Callable[[Array], Any]  # gives an OrtValue on the device


class GrowingCacheCall:
    """As optimum runs a model: each step returns a longer cache, and its logits come to the host."""

    def __init__(self, session: Any, device: tuple[str, int], case: BenchCase, upload: Upload) -> None:
        self._decoder = Decoder(session, device)
        self._given = {name: upload(array) for name, array in case.feeds[0].items() if name != "input_ids"}

    def run(self, feeds: Feeds) -> Array:
        return self._decoder.step(feeds["input_ids"], self._given)

    def to_host(self, result: Array) -> Outputs:
        return [result[:, -1:]]


class SharedCacheCall:
    """As onnxruntime-genai runs a model: past and present share a buffer, and the logits stay on the GPU."""

    def __init__(self, library: Any, session: Any, case: BenchCase, upload: Upload, *, fixes_shapes: bool) -> None:
        """If it `fixes_shapes`, a token's inputs keep their size and address, as ONNX Runtime's graph replay needs."""
        self._session, self._binding, self._upload, self._case = session, session.io_binding(), upload, case
        empty = empty_cache(session, 1)
        self._caches = [upload(np.zeros((*x.shape[:2], case.capacity, x.shape[3]), x.dtype)) for x in empty.values()]
        for past, present, cache in zip(*cache_names(len(empty) // 2), self._caches, strict=True):
            self._binding.bind_ortvalue_input(past, cache)
            self._binding.bind_ortvalue_output(present, cache)
        self._mask, self._seen = np.ones((1, case.capacity), np.int64), 0
        widths = {"input_ids": 1, "attention_mask": case.capacity} if fixes_shapes else {}
        self._fixed = {name: upload(np.zeros((1, width), np.int64)) for name, width in widths.items()}
        self._without_replay = library.RunOptions() if fixes_shapes else None
        if self._without_replay is not None:
            self._without_replay.add_run_config_entry("gpu_graph_id", "-1")
        self._logits: dict[int, Any] = {}  # by the number of tokens
        self._vocabulary = session.get_outputs()[0].shape[-1]

    def run(self, feeds: Feeds) -> Any:
        tokens = feeds["input_ids"]
        if self._case.repeats:
            self._seen = 0
        for start in range(0, tokens.shape[1], PROMPT_CHUNK):
            logits = self._step(tokens[:, start : start + PROMPT_CHUNK])
        return logits

    def to_host(self, result: Any) -> Outputs:
        return [np.array(result.numpy()[:, -1:])]

    def _step(self, tokens: Array) -> Any:
        binding, length = self._binding, tokens.shape[1]
        self._seen += length
        if length not in self._logits:
            self._logits[length] = self._upload(np.zeros((1, length, self._vocabulary), np.float16))
        binding.bind_ortvalue_output("logits", self._logits[length])
        if self._fixed and length == 1:
            mask = (np.arange(self._case.capacity) < self._seen).astype(np.int64)[None]
            for (name, value), array in zip(self._fixed.items(), (tokens, mask), strict=True):
                value.update_inplace(array)
                binding.bind_ortvalue_input(name, value)
            self._session.run_with_iobinding(binding)
        else:
            binding.bind_cpu_input("input_ids", tokens)
            binding.bind_cpu_input("attention_mask", self._mask[:, : self._seen])
            self._session.run_with_iobinding(binding, self._without_replay)
        return self._logits[length]
