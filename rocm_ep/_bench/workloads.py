"""The workloads that models/bench/ describes, a TOML file each, and their seeded inputs."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rocm_ep._bench.timing import WARM_UP_RUNS, Case, Feeds
from rocm_ep._errors import InputError
from rocm_ep._paths import models_dir

_IMAGE_SHAPE = (3, 224, 224)
_TOKENS = 128
_VOCABULARY = 30_000
_NEW_SHAPES = 200
_CHANGING_BATCHES = range(1, 17)
_CHANGING_LENGTHS = range(8, _TOKENS + 1)


@dataclass(frozen=True)
class Workload:
    name: str
    library: Literal["torchvision", "transformers"]
    architecture: str  # a function of torchvision.models, or the prefix of a transformers class
    dtype: str
    input: Literal["image", "tokens"]
    batches: Sequence[int]
    config: Mapping[str, Any] = field(default_factory=dict)
    changing_shapes: bool = False  # also timed with a new shape on every run

    def feeds(self, batch: int, length: int = _TOKENS) -> Feeds:
        random = np.random.default_rng(batch * 1000 + length)
        if self.input == "image":
            return {"x": random.standard_normal((batch, *_IMAGE_SHAPE)).astype(self.dtype)}
        unpadded = np.arange(length) < length - length // 8
        return {
            "ids": random.integers(0, _VOCABULARY, (batch, length)),
            "mask": np.tile(unpadded.astype(np.int64), (batch, 1)),
        }

    def cases(self, model: Path, batches: Sequence[int] = ()) -> Iterator[Case]:
        """A case for each of `batches`, or by default the workload's own cases."""
        for batch in batches or self.batches:
            yield Case(self.name, str(batch), model, [self.feeds(batch)])
        if self.changing_shapes and not batches:
            shapes = [(batch, length) for length in _CHANGING_LENGTHS for batch in _CHANGING_BATCHES]
            order = np.random.default_rng(0).permutation(len(shapes))[: WARM_UP_RUNS + _NEW_SHAPES]
            yield Case(self.name, "changing", model, [self.feeds(1), *(self.feeds(*shapes[i]) for i in order)])


def workload_names() -> list[str]:
    return sorted(path.stem for path in (models_dir() / "bench").glob("*.toml"))


def find_workload(name: str) -> Workload:
    if name not in workload_names():
        raise InputError(f"{name!r} is neither a file nor a workload. The workloads are {', '.join(workload_names())}.")
    return Workload(name, **tomllib.loads((models_dir() / "bench" / f"{name}.toml").read_text(encoding="utf-8")))
