"""Reads the files that --input names: .npy, .npz, ONNX's .pb, and JSON."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import TensorProto

from rocm_ep._base.errors import InputError, ModelError
from rocm_ep._graph.files import ModelFolder, refuse_lfs_pointer
from rocm_ep._graph.tensors import TensorReader

_NUMPY_MAGICS = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")
_NUMBERED = re.compile(r"input_([0-9]+)\.pb")  # as in ONNX's test data


@dataclass(frozen=True)
class Found:
    """One value of a file. It is an array, or what JSON gave, whose type is still open."""

    value: Any
    name: str | None = None  # where the file decides it
    suggested_name: str = ""
    position: int | None = None


def read_values(path: Path) -> list[Found]:
    try:
        if path.is_dir():
            return _read_folder(path)
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    suffix = path.suffix.lower()
    try:
        refuse_lfs_pointer(memoryview(content), str(path))
        if content.startswith(_NUMPY_MAGICS) or suffix in (".npy", ".npz"):
            return _read_numpy(content, path)
        if suffix == ".pb":
            return [_read_tensor(content, path)]
    except ModelError as error:
        raise InputError(f"Cannot use {path}. {error}") from None
    return _read_json(content, path)


def _read_folder(folder: Path) -> list[Found]:
    files = sorted(path for path in folder.iterdir() if _NUMBERED.fullmatch(path.name))
    if not files:
        raise InputError(f"The folder {folder} has no input_0.pb. Name a .npy, .npz, .pb or .json file.")
    return [found for path in files for found in read_values(path)]


def _read_numpy(content: bytes, path: Path) -> list[Found]:
    try:
        loaded = np.load(io.BytesIO(content))
        if isinstance(loaded, np.ndarray):
            return [Found(loaded)]
        if loaded.files == ["arr_0"]:  # numpy.savez's name for an array that was given none
            return [Found(_array(loaded["arr_0"]), suggested_name="arr_0")]
        return [Found(_array(loaded[name]), name) for name in loaded.files]
    except (ValueError, EOFError, OSError, MemoryError, RuntimeError, SyntaxError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is not a whole .npy or .npz file of plain arrays. Write it with numpy.save."
        ) from None


def _array(member: object) -> Any:
    if not isinstance(member, np.ndarray):
        raise ValueError("the archive holds another kind of file")
    return member


def _read_tensor(content: bytes, path: Path) -> Found:
    try:
        tensor = TensorProto.FromString(content)
        if not tensor.data_type:
            raise DecodeError
    except DecodeError:
        raise InputError(f"{path} is not a whole TensorProto. Write it with onnx.save_tensor.") from None
    array = TensorReader(lambda data: data, ModelFolder(path)).dense(tensor)
    numbered = _NUMBERED.fullmatch(path.name)
    return Found(array, suggested_name=tensor.name, position=int(numbered[1]) if numbered else None)


def _read_json(content: bytes, path: Path) -> list[Found]:
    def refuse_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        names = [name for name, _ in pairs]
        if len(set(names)) < len(names):
            raise ValueError(f"it gives {max(names, key=names.count)!r} twice")
        return dict(pairs)

    try:
        document = json.loads(content, object_pairs_hook=refuse_repeats)  # which detects UTF-16 and byte-order marks
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Give a .json, .npy, .npz or .pb file.") from None
    if isinstance(document, dict) and not is_shaped(document):
        return [Found(value, name) for name, value in document.items()]
    return [Found(document)]


def is_shaped(value: object) -> bool:
    """Whether it is JSON's form of a tensor that states its shape, as an empty one must."""
    return isinstance(value, dict) and value.keys() == {"shape", "data"}
