"""Opens a model, from the cache where a file of the same content has been read before.

An entry holds the graphs and the weights' digests, and where in the files each large weight lies. So a warm start
hashes the files once, and neither parses them nor imports onnx. A large weight that had to be decoded lies in the entry
itself, outside the pickle, so that it is read only if it is needed.
"""

import functools
import io
import os
import pickle
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rocm_ep._base import identity
from rocm_ep._base.cache import OpenEntry, open_entry, write_entry
from rocm_ep._base.errors import reporting_exhaustion
from rocm_ep._graph.custom_operators import REGISTERED
from rocm_ep._graph.digest import digest_bytes
from rocm_ep._graph.files import ModelFolder, read_model_file
from rocm_ep._graph.loaded import Model
from rocm_ep._graph.mapping import address_of, map_file
from rocm_ep._graph.model import Array
from rocm_ep._graph.overrides import Overrides
from rocm_ep._graph.raw import array_bytes
from rocm_ep._graph.unchanged import digest_file

_KIND = "graphs"
_DECODED_SIZE = struct.Struct("<Q")  # an entry is the decoded weights, the pickles, and this
_DECODED = -1  # the number of the "file" that they are in
_LARGE_BYTES = 4096
_FEWEST_MAPPED_BYTES = 4 << 20
_ALIGNMENT = 64


@reporting_exhaustion("load the model")
def open_model(
    source: Any,
    data_folder: str | None,
    sizes_by_name: Mapping[str, int],
    sizes_by_denotation: Mapping[str, int],
    overrides: Overrides | None = None,
) -> Model:
    """As load_model."""
    if overrides or not isinstance(source, str | os.PathLike):
        from rocm_ep._graph.load import load_model

        return load_model(
            source,
            data_folder=data_folder,
            sizes_by_name=sizes_by_name,
            sizes_by_denotation=sizes_by_denotation,
            overrides=overrides,
        )
    path = Path(source)
    encoded = read_model_file(path)
    folder = ModelFolder(path, Path(data_folder) if data_folder else None)
    signatures = [(name, custom.inputs, custom.outputs) for name, custom in sorted(REGISTERED.items())]
    key = ascii((_reader_identity(), signatures, digest_bytes(encoded), dict(sizes_by_name), dict(sizes_by_denotation)))
    if (entry := open_entry(_KIND, key)) and (recalled := _recall(entry, encoded, folder)):
        return recalled

    from rocm_ep._graph.load import parse_model

    model = parse_model(encoded, f"The model {path}", folder, sizes_by_name, sizes_by_denotation)
    with folder.reading() as confirm:
        write_entry(_KIND, key, *_remember(model, encoded), confirm=confirm)
    return model


def _remember(model: Model, encoded: memoryview) -> list[bytes | memoryview]:
    model.digester.stamp(model.typed)
    files = {location: model.folder.read(location) for location in model.folder.locations}
    stream = io.BytesIO()
    pickle.dump({location: digest_file(data) for location, data in files.items()}, stream)
    writer = _Writer(stream, model.folder, [encoded, *files.values()])
    writer.dump(model)
    return [*writer.decoded, stream.getvalue(), _DECODED_SIZE.pack(writer.decoded_size)]


def _recall(entry: OpenEntry, encoded: memoryview, folder: ModelFolder) -> Model | None:
    try:
        (decoded_size,) = _DECODED_SIZE.unpack(entry.read(entry.size - _DECODED_SIZE.size, _DECODED_SIZE.size))
        is_mapped = decoded_size >= _FEWEST_MAPPED_BYTES
        decoded = map_file(entry.descriptor, entry.path) if is_mapped else memoryview(entry.read(0, decoded_size))
        stream = io.BytesIO(entry.read(decoded_size, entry.size - decoded_size))  # which fails if it has changed
    except OSError:
        return None
    # The cache is the user's own, and is checked: it also holds the code that we run.
    digests: dict[str, str] = pickle.load(stream)
    if any(digest_file(folder.read(location)) != digest for location, digest in digests.items()):
        return None
    folder.watch(decoded)
    model: Model = _Reader(stream, folder, [encoded, *map(folder.read, digests), decoded]).load()
    return model


class _Writer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, folder: ModelFolder, files: Sequence[memoryview]) -> None:
        super().__init__(stream, protocol=5)
        self._folder = folder
        self._spans = [(address_of(data), len(data)) for data in files]
        self._offsets: dict[int, int] = {}  # by an array's id
        self.decoded: list[bytes | memoryview] = []
        self.decoded_size = 0

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if value is self._folder:
            return ("folder",)
        if isinstance(value, np.dtype):  # unpickling would give a copy, which compares slowly and is not built in
            return ("dtype", value.type)
        if isinstance(value, np.ndarray) and value.size and value.flags.c_contiguous:
            address = value.ctypes.data
            for file, (start, size) in enumerate(self._spans):
                if start <= address < start + size:
                    return ("array", file, address - start, value.dtype.type, value.shape)
            if value.nbytes >= _LARGE_BYTES and value.dtype != object:
                return ("array", _DECODED, self._place(value), value.dtype.type, value.shape)
        return None

    def _place(self, array: Array) -> int:
        if id(array) not in self._offsets:
            self._offsets[id(array)] = self.decoded_size
            padding = bytes(-array.nbytes % _ALIGNMENT)
            self.decoded += (array_bytes(array), padding)
            self.decoded_size += array.nbytes + len(padding)
        return self._offsets[id(array)]


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, folder: ModelFolder, files: Sequence[memoryview]) -> None:
        super().__init__(stream)
        self._folder, self._files = folder, files
        self._arrays: dict[tuple[Any, ...], Any] = {}  # the digester knows an array by its identity

    def persistent_load(self, name: tuple[Any, ...]) -> Any:
        if name[0] == "folder":
            return self._folder
        if name[0] == "dtype":
            return np.dtype(name[1])
        if name not in self._arrays:
            _, file, offset, element, shape = name
            self._arrays[name] = np.ndarray(shape, element, self._files[file], offset)
        return self._arrays[name]


@functools.cache
def _reader_identity() -> tuple[Any, ...]:
    """Changes whenever the code that reads a model, or infers its types, does."""
    code = [identity.digest_sources(identity.PACKAGE / layer, ".py") for layer in ("_base", "_graph")]
    return code, identity.dependency_versions()
