"""Lets a lowering outlive the question whose constants it was made from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rocm_ep._graph.model import Array, Graph


class Loan:
    """`graph` is the lent one, with each constant copied when it is first read. So a warm start copies no weight."""

    def __init__(self, lent: Graph, is_lent: Callable[[Array], bool]) -> None:
        self._is_lent = is_lent
        self._tables: list[_CopiedOnUse] = []
        self.graph = self._guard(lent)

    def keep(self) -> None:
        """Copies the rest. `graph` then refers to nothing that was lent."""
        for table in self._tables:
            table.copy_rest()

    def _guard(self, graph: Graph) -> Graph:
        self._tables.append(constants := _CopiedOnUse(graph.constants, self._is_lent))
        nodes = tuple(
            replace(node, attributes={name: self._own(value) for name, value in node.attributes.items()})
            if any(isinstance(value, Graph | np.ndarray) for value in node.attributes.values())
            else node
            for node in graph.nodes
        )
        return replace(graph, nodes=nodes, constants=constants)

    def _own(self, attribute: Any) -> Any:
        if isinstance(attribute, Graph):
            return self._guard(attribute)
        return attribute.copy() if isinstance(attribute, np.ndarray) else attribute


class _CopiedOnUse(Mapping[str, Array]):
    def __init__(self, arrays: Mapping[str, Array], is_lent: Callable[[Array], bool]) -> None:
        self._arrays, self._still_lent = dict(arrays), {name for name, array in arrays.items() if is_lent(array)}

    def __getitem__(self, name: str) -> Array:
        if name in self._still_lent:
            self._arrays[name] = self._arrays[name].copy()
            self._still_lent.remove(name)
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def copy_rest(self) -> None:
        self._arrays = dict(self)
