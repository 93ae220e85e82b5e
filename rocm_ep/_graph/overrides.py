"""What an application gives in place of a model's own weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rocm_ep._graph.model import Array


@dataclass
class Overrides:
    weights: Mapping[str, Array] = field(default_factory=dict)  # by an initializer's name
    files: Mapping[str, bytes] = field(default_factory=dict)  # external data, by its location
    used: set[str] = field(default_factory=set)  # the names and locations that the model has asked for

    def __bool__(self) -> bool:
        return bool(self.weights or self.files)

    @property
    def unused(self) -> list[str]:
        return [name for name in (*self.weights, *self.files) if name not in self.used]
