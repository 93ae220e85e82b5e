"""Digests of graphs, weights included, for use as cache keys."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from rocm_ep._base.threads import in_parallel
from rocm_ep._graph.custom_operators import find_custom
from rocm_ep._graph.mapping import release_pages
from rocm_ep._graph.model import Array, Graph, Node
from rocm_ep._graph.raw import array_bytes

_CHUNK_BYTES = 4 << 20


class Digester:
    """Digests a model and its partitions, reading each weight once."""

    def __init__(self) -> None:
        # Holding each array keeps its id from being reused.
        self._arrays: dict[int, tuple[Array, str]] = {}

    def __getstate__(self) -> tuple[list[tuple[Array, str]]]:
        return (list(self._arrays.values()),)

    def __setstate__(self, state: tuple[list[tuple[Array, str]]]) -> None:
        self._arrays = {id(array): (array, digest) for array, digest in state[0]}

    def stamp(self, graph: Graph) -> Graph:
        """`graph` with its `digest`."""
        return replace(graph, digest=self._graph(graph))

    def _graph(self, graph: Graph) -> str:
        self._hash_arrays(graph.constants.values())
        nodes = [
            (n.name, n.op_type, n.domain, n.opset, n.inputs, n.outputs, n.captures, n.index, self._attributes(n))
            for n in graph.nodes
        ]
        constants = [(name, self._arrays[id(array)][1]) for name, array in graph.constants.items()]
        types = [(name, value.description, value.shape) for name, value in graph.types.items()]
        return hashlib.sha256(ascii((nodes, graph.inputs, graph.outputs, constants, types)).encode()).hexdigest()

    def _attributes(self, node: Node) -> list[tuple[str, Any]]:
        definition = [("#definition", custom.digest)] if (custom := find_custom(node)) else []
        return definition + [(name, self._attribute(value)) for name, value in node.attributes.items()]

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            self._hash_arrays((value,))
            return {"tensor": self._arrays[id(value)][1]}
        if isinstance(value, Graph):
            return {"graph": self._graph(value)}
        if isinstance(value, tuple) and value and isinstance(value[0], np.ndarray | Graph):
            return [self._attribute(item) for item in value]
        return value

    def _hash_arrays(self, arrays: Iterable[Array]) -> None:
        new = [array for array in arrays if id(array) not in self._arrays]
        chunked = [_chunks(_content(array)) for array in new]
        remaining = iter(_hash_chunks([chunk for pieces in chunked for chunk in pieces]))
        for array, pieces in zip(new, chunked, strict=True):
            content = b"".join(next(remaining) for _ in pieces).hex()
            self._arrays[id(array)] = (array, f"{array.dtype.type.__name__}{array.shape}{content}")


def digest_bytes(data: memoryview) -> str:
    return hashlib.sha256(b"".join(_hash_chunks(_chunks(data)))).hexdigest()


def _content(array: Array) -> memoryview:
    return memoryview(ascii(array.tolist()).encode()) if array.dtype == object else array_bytes(array)


def _chunks(data: memoryview) -> list[memoryview]:
    return [data[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES)]


def _hash_chunks(chunks: list[memoryview]) -> list[bytes]:
    hashes: dict[int, bytes] = {}

    def hash_chunk(number: int) -> None:
        hashes[number] = hashlib.sha256(chunks[number]).digest()  # which releases the GIL
        release_pages(chunks[number])  # a warm start never reads them again

    if sum(map(len, chunks)) > _CHUNK_BYTES:
        in_parallel(hash_chunk, range(len(chunks)), "rocm-ep-digest")
    else:
        for number in range(len(chunks)):
            hash_chunk(number)
    return [hashes[number] for number in range(len(chunks))]
