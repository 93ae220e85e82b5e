"""A real input for a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rocm_ep._graph.model import Array


@dataclass(frozen=True)
class Sample:
    feeds: dict[str, Array]
    describe: Callable[[Sequence[Array]], list[str]]  # the model's outputs for these feeds, as lines to read
