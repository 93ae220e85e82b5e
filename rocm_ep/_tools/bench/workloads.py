"""The workloads that models/bench/ describes, a TOML file each, and their seeded inputs."""

import itertools
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx

from rocm_ep._base.cache import cache_dir
from rocm_ep._base.errors import InputError
from rocm_ep._base.paths import models_dir
from rocm_ep._graph.model import Array
from rocm_ep._tools.bench.case import (
    CHANGING,
    DECODE,
    SMALL,
    SUITES,
    TIMED_RUNS,
    WARM_UP_RUNS,
    BenchCase,
    Feeds,
    is_decoding,
)
from rocm_ep._tools.bench.decoders import encoder_cache
from rocm_ep._tools.zoo.catalogue import MODEL_FILE, find_model

_VOCABULARY = 30_000
_NEW_SHAPES = 200


@dataclass(frozen=True)
class Workload:
    name: str
    library: Literal["torch", "torchvision", "transformers", "diffusers", "zoo", "onnx", "decoders"]
    # A function of architectures.py, decoders.py or torchvision.models, the prefix of a transformers class, a model of
    # the zoo, or a graph in ONNX's text syntax.
    architecture: str
    suite: str = SMALL
    dtype: str = "float32"
    input: Literal["image", "tokens", "prompt", "fixed"] = "fixed"
    size: Sequence[int] = ()  # of one item: an image's height and width, or a number of tokens
    batches: Sequence[int | str] = ("",)
    config: Mapping[str, Any] = field(default_factory=dict)
    capacity: int = 0  # for a prompt: that of a cache whose past and present share a buffer
    # For CHANGING: the first, last and step of the batch size, and of the last axis.
    changing: Sequence[Sequence[int]] = ()
    # For fixed inputs to a network: the shape of each, and the axes that its export leaves free.
    shapes: Sequence[Sequence[int]] = ()
    free: Sequence[Sequence[int]] = ()
    # For a graph: the inputs that become constants, and those that are uniform in a range and not normal.
    weights: Sequence[str] = ()
    ranges: Mapping[str, Sequence[int]] = field(default_factory=dict)

    @property
    def graph(self) -> onnx.ModelProto:
        return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 19]> operator {self.architecture}')

    def fixed_inputs(self) -> Feeds:
        """With those that are `weights`."""
        types = {f"x{place}": (np.dtype(self.dtype), shape) for place, shape in enumerate(self.shapes)}
        for item in self.graph.graph.input if self.library == "onnx" else ():
            tensor = item.type.tensor_type
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            types[item.name] = dtype, [axis.dim_value for axis in tensor.shape.dim]
        random = np.random.default_rng(0)

        def values(name: str, shape: Sequence[int]) -> Array:
            if name not in self.ranges:
                return random.standard_normal(shape, np.float32)
            low, high = self.ranges[name]
            return random.uniform(low, high, shape)

        return {name: values(name, shape).astype(dtype) for name, (dtype, shape) in types.items()}

    def model_path(self, root: Path | None) -> Path:
        if self.library == "zoo":
            return (root or cache_dir() / "zoo") / self.architecture / MODEL_FILE
        return (root or cache_dir() / "bench") / self.name / MODEL_FILE

    def feeds(self, model: Path, batch: int, last_axis: int | None = None) -> Feeds:
        size = (*self.size[:-1], last_axis or self.size[-1])
        if self.library == "zoo":  # on noise, rounding errors would swamp a trained model's output
            return find_model(self.architecture).sample(model.parent, (batch, *size)).feeds
        random = np.random.default_rng(batch * 1000 + size[-1])
        if self.input == "image":
            return {"x": random.standard_normal((batch, 3, *size)).astype(self.dtype)}
        (length,) = size
        unpadded = np.arange(length) < length - length // 8
        return {
            "ids": random.integers(0, _VOCABULARY, (batch, length)),
            "mask": np.tile(unpadded.astype(np.int64), (batch, 1)),
        }

    def cases(self, model: Path, batches: Sequence[str] = ()) -> Iterator[BenchCase]:
        """A case for each of `batches` that suits the workload, or by default its own cases."""
        for batch in batches or map(str, self.batches):
            if self.input == "fixed":
                if not batch:
                    feeds = {name: array for name, array in self.fixed_inputs().items() if name not in self.weights}
                    yield BenchCase(self.name, batch, model, [feeds], self.library != "onnx", self.suite)
            elif self.input == "prompt":
                for own in map(str, self.batches):
                    if own == batch or (batch == DECODE and is_decoding(own)):
                        yield BenchCase(self.name, own, model, self._steps(own), False, self.suite, self.capacity)
            elif batch.isdigit():
                yield BenchCase(self.name, batch, model, [self.feeds(model, int(batch))], self.library != "zoo")
            elif batch in self.batches:
                yield BenchCase(self.name, batch, model, self._new_shapes(model))

    def _new_shapes(self, model: Path) -> list[Feeds]:
        shapes = list(itertools.product(*(range(first, last + 1, step) for first, last, step in self.changing)))
        shapes.remove((1, self.size[-1]))
        order = np.random.default_rng(0).permutation(len(shapes))[: WARM_UP_RUNS + _NEW_SHAPES]
        return [self.feeds(model, 1), *(self.feeds(model, *shapes[index]) for index in order)]

    def _steps(self, batch: str) -> list[Feeds]:
        """A prompt, then any single tokens. They are given, so that every runtime decodes the same text."""
        lengths = [
            int(batch.partition("@")[2] or self.size[0]),
            *[1] * (WARM_UP_RUNS + TIMED_RUNS) * is_decoding(batch),
        ]
        random, words = np.random.default_rng(0), min(_VOCABULARY, self.config.get("vocabulary", _VOCABULARY))
        first, *rest = ({"input_ids": random.integers(0, words, (1, length))} for length in lengths)
        return [first | encoder_cache(self.config), *rest]


def read_batches(batches: Sequence[str]) -> list[str]:
    for batch in batches:
        if batch not in (CHANGING, DECODE) and not (batch.isascii() and batch.isdigit() and 0 < int(batch[:9]) < 10**8):
            raise InputError(f"{batch!r} is not a batch. Give a number above 0, {CHANGING} or {DECODE}.")
    return list(dict.fromkeys(batches))


def workload_names() -> list[str]:
    return sorted(path.stem for path in (models_dir() / "bench").glob("*.toml"))


def find_workload(name: str) -> Workload:
    if name not in workload_names():
        raise InputError(
            f"{name!r} is neither a file nor a workload. The workloads are {', '.join(workload_names())}, "
            f"and their suites {', '.join(SUITES)}."
        )
    return Workload(name, **tomllib.loads((models_dir() / "bench" / f"{name}.toml").read_text(encoding="utf-8")))


def find_workloads(names: Sequence[str]) -> list[Workload]:
    """A name may be a suite's. With none, all."""
    every = list(map(find_workload, workload_names()))
    chosen = (
        workload
        for name in names or SUITES
        for workload in ([item for item in every if item.suite == name] or [find_workload(name)])
    )
    return list({workload.name: workload for workload in chosen}.values())
