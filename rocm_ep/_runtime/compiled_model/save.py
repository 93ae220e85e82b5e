"""Writes a compiled model: as one file, unless that would be too large for protobuf."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from rocm_ep._base.errors import InputError
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.metadata import write_metadata
from rocm_ep._graph.model import Graph
from rocm_ep._graph.raw import encode_text
from rocm_ep._graph.write import imported_opsets, write_model
from rocm_ep._runtime.compiled_model.container import ALIGNMENT, Piece

# Protobuf's limit is 2 GiB, and subgraphs and attributes need some of it.
ONE_FILE_BYTES = 3 << 29


class DataFile:
    """Collects the tensors of one file of external data."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.pieces: list[Piece] = []
        self._size = 0

    def add(self, data: memoryview) -> tuple[str, int]:
        padding = -self._size % ALIGNMENT
        self.pieces += (bytes(padding), data)
        self._size += padding + len(data)
        return self.location, self._size - len(data)


def check_destination(path: Path, sources: Collection[Path]) -> None:
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Choose another name.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"Cannot write {path}: it is a file of the model being compiled. Choose another name.")


def save(graph: Graph, containers: Mapping[tuple[str, ...], list[Piece]], model: Model, path: Path) -> tuple[Path, ...]:
    """`containers` has the bytes of each EPContext node, by its outputs. Returns the files, the model first."""
    size = sum(len(piece) for pieces in containers.values() for piece in pieces)
    embed = size + sum(array.nbytes for array in graph.constants.values()) <= ONE_FILE_BYTES
    beside: dict[str, list[Piece]] = {}
    nodes = []
    for node in graph.nodes:
        if pieces := containers.get(node.outputs):
            location = f"{path.name}.{len(beside)}.bin"
            if not embed:
                beside[location] = pieces
            content = np.frombuffer(b"".join(pieces) if embed else encode_text(location), np.uint8)
            node = replace(node, attributes={**node.attributes, "embed_mode": int(embed), "ep_cache_context": content})
        nodes.append(node)
    weights = DataFile(f"{path.name}.data")
    opsets = {**model.opsets, **imported_opsets(graph)}
    proto = write_model(replace(graph, nodes=tuple(nodes)), opsets, None if embed else weights.add)
    write_metadata(model.metadata, proto)
    if weights.pieces:
        beside[weights.location] = weights.pieces

    # The model comes last, so that it never names a file that is not there.
    files = {path.with_name(name): pieces for name, pieces in beside.items()}
    files[path] = [proto.SerializeToString()]
    for file in files:
        check_destination(file, model.folder.paths)
    with model.folder.reading() as confirm:
        for file, pieces in files.items():
            _replace_file(file, pieces, confirm)
    return (path, *(file for file in files if file != path))


def _replace_file(path: Path, pieces: Iterable[Piece], confirm: Callable[[], None]) -> None:
    """A reader sees the old file or the new one, and a session that has mapped the old one keeps it."""
    partial = path.with_name(f".partial-{os.urandom(8).hex()}")
    try:
        with partial.open("xb") as file:
            file.writelines(pieces)
        confirm()
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        partial.unlink(missing_ok=True)
