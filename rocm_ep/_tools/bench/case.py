"""What is timed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rocm_ep._graph.model import Array

Feeds = dict[str, Array]
Outputs = list[Any]
Data = Literal["host", "gpu"]  # where the inputs and outputs live

CHANGING = "changing"
DECODE = "decode"
PROMPT_CHUNK = 512  # a longer prompt is run in parts
SUITES = LARGE, SMALL, OPERATORS, GENERATION = "large", "small", "operators", "generation"
WARM_UP_RUNS = 10
TIMED_RUNS = 100


def is_decoding(batch: str) -> bool:
    return batch.partition("@")[0] == DECODE


@dataclass(frozen=True)
class BenchCase:
    name: str
    batch: str  # a number, CHANGING, DECODE, "decode@N" or "prompt@N" for a prompt of N, or "" for given inputs
    model: Path
    feeds: Sequence[Feeds]  # one that is repeated, or one for every run
    in_pytorch: bool = False  # whether PyTorch can build the same network
    suite: str = SMALL
    capacity: int = 0  # of a cache whose past and present share a buffer

    @property
    def generates(self) -> bool:
        return is_decoding(self.batch) or self.capacity > 0

    @property
    def repeats(self) -> bool:
        return len(self.feeds) == 1

    @property
    def data(self) -> tuple[Data, ...]:
        return ("gpu",) if self.generates else ("host", "gpu") if self.repeats else ("host",)
