"""The files that a model is read from: its own, and the ones beside it that hold external data."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

import numpy as np

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.mapping import MappedFile, find_file, map_file
from rocm_ep._graph.unchanged import reading

_LFS_POINTER = b"version https://git-lfs"


class DataFiles(Protocol):
    def read(self, location: str) -> memoryview:
        """The whole of the file that a model calls `location`."""


def read_model_file(path: Path) -> memoryview:
    """A private copy, since partitions compile late and a model file is often overwritten meanwhile."""
    try:
        with path.open("rb") as file:
            # NumPy asks for huge pages, which makes this several times as fast as read(). It cannot read a pipe.
            data = np.fromfile(file, np.uint8).data.toreadonly() if file.seekable() else memoryview(file.read())
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read the model {path}: {_cause(error)}. Give the path of an .onnx file.") from None
    return data


def refuse_lfs_pointer(data: memoryview, what: str) -> None:
    if data[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise ModelError(
            f"{what} is a Git LFS pointer, not the file that it stands for. "
            "Run `git lfs pull` in its repository, or download the file itself."
        )


class ModelFolder:
    """Maps the external data of the model at `model_path`, or in `folder`. With neither, there can be none."""

    def __init__(self, model_path: Path | None, folder: Path | None = None) -> None:
        self._folder = folder.absolute() if folder else model_path.absolute().parent if model_path else None
        self._roots = [self._folder.resolve()] if self._folder else []
        if model_path:
            # Model caches link both the model and its data into one store elsewhere.
            self._roots.append(model_path.resolve().parent)
        self._mapped: dict[str, memoryview] = {}
        self._paths: dict[str, Path] = {}
        self._files: list[MappedFile] = []

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files mapped so far."""
        return tuple(dict.fromkeys(self._paths.values()))

    @property
    def locations(self) -> tuple[str, ...]:
        """What the model calls them."""
        return tuple(self._mapped)

    def read(self, location: str) -> memoryview:
        if location not in self._mapped:
            self._mapped[location] = self._map(location)
        return self._mapped[location]

    def path_of(self, location: str) -> Path:
        """The file that `read` has mapped for it."""
        return self._paths[location]

    def reading(self) -> AbstractContextManager[Callable[[], None]]:
        """Goes around whatever reads the model's weights. It raises ModelError if one of their files has changed."""
        return reading(self._files)

    def watch(self, data: memoryview) -> None:
        """`reading` then covers the file that `data` is mapped from."""
        if file := find_file(data):
            self._files.append(file)

    def _map(self, location: str) -> memoryview:
        if self._folder is None:
            raise ModelError(
                f"The model keeps data in the file {location!r}, but was given as bytes, so its folder is unknown. "
                "Give its path, or set the session entry session.model_external_initializers_file_folder_path."
            )
        try:
            path = Path(os.path.realpath(self._folder / location))
            leaves = Path(location).is_absolute() or Path(os.path.normpath(location)).parts[:1] == (os.pardir,)
            if leaves or not any(path.is_relative_to(root) for root in self._roots):
                raise ModelError(
                    f"The model's external data {location!r} lies outside its folder {self._folder}, so it is not "
                    "read. Save the model again with its data in the same folder."
                )
            if path.exists() and not path.is_file():
                raise OSError("it is not a regular file")
            with path.open("rb") as file:
                data = map_file(file.fileno(), path)
        except (OSError, ValueError) as error:
            raise ModelError(
                f"Cannot read the model's external data {location!r} in {self._folder}: {_cause(error)}. "
                "Put that file beside the model."
            ) from None
        refuse_lfs_pointer(data, str(path))
        self._paths[location] = path
        self.watch(data)
        return data


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
