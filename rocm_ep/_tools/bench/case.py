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
SUITES = LARGE, SMALL, OPERATORS = "large", "small", "operators"
WARM_UP_RUNS = 10
TIMED_RUNS = 100


@dataclass(frozen=True)
class BenchCase:
    name: str
    batch: str  # a number, CHANGING, DECODE, or "" where the inputs are given
    model: Path
    feeds: Sequence[Feeds]  # one that is repeated, or one for every run
    in_pytorch: bool = False  # whether PyTorch can build the same network
    suite: str = SMALL

    @property
    def repeats(self) -> bool:
        return len(self.feeds) == 1

    @property
    def data(self) -> tuple[Data, ...]:
        return ("host", "gpu") if self.repeats else ("gpu",) if self.batch == DECODE else ("host",)
