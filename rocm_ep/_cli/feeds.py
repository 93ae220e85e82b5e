"""A model's inputs, from --input and --shape."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx

from rocm_ep._cli.output import log
from rocm_ep._errors import InputError
from rocm_ep._graph.model import Array

_EVERY_OTHER = ""


class Declared(Protocol):
    """An item of a session's `get_inputs()`."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def shape(self) -> Sequence[int | str | None] | None: ...


def make_feeds(declared: Sequence[Declared], files: Sequence[str], shapes: Sequence[str]) -> dict[str, Array]:
    names = [item.name for item in declared]
    feeds: dict[str, Array] = {}
    for argument in files:
        for name, array in _read(argument, names).items():
            if name in feeds:
                raise InputError(f"--input gives {name!r} twice.")
            feeds[name] = array
    wanted = dict(_parse_shape(argument, names) for argument in shapes)
    if both := sorted(feeds.keys() & wanted.keys()):
        raise InputError(f"Both --input and --shape give {both[0]!r}. Leave one out.")
    random = np.random.default_rng(0)
    for item in declared:
        if item.name not in feeds:
            shape = _choose_shape(item, wanted, may_assume=not files)
            feeds[item.name] = _generate(item, shape, random)
            log(f"Generated {item.name}: {feeds[item.name].dtype}{list(shape)}")
    return feeds


def _read(argument: str, names: Sequence[str]) -> dict[str, Array]:
    name, file = "", argument
    if "=" in argument and not Path(argument).exists():
        name, _, file = argument.partition("=")
    try:
        loaded = np.load(file)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                arrays = dict(loaded)
            if name:
                raise InputError(f"{file} names its own arrays. Pass it as --input {file}.")
            return arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file} is not a whole .npy or .npz file of plain arrays. Write it with numpy.save."
        ) from error
    if not name and len(names) != 1:
        raise InputError(f"Say which input {file} is, as --input NAME={file}. The inputs are {', '.join(names)}.")
    return {name or names[0]: loaded}


def _parse_shape(argument: str, names: Sequence[str]) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = argument.rpartition("=")
    if name != _EVERY_OTHER and name not in names:
        raise InputError(f"--shape names {name!r}, and the model's inputs are {', '.join(names)}.")
    if not re.fullmatch(r"([0-9]{1,18}([x,][0-9]{1,18})*)?", sizes):
        raise InputError(f"{sizes!r} is not a shape. Write one as 1x3x224x224.")
    return name, tuple(map(int, re.findall("[0-9]+", sizes)))


def _choose_shape(item: Declared, wanted: Mapping[str, tuple[int, ...]], may_assume: bool) -> tuple[int, ...]:
    """With `may_assume`, a shape that the model fixes needs no --shape. Beside real inputs, that would hide a slip."""
    for name in (item.name, _EVERY_OTHER):
        if name in wanted:
            return wanted[name]
    fixed = tuple(size for size in item.shape or () if isinstance(size, int) and size >= 0)
    if may_assume and item.shape is not None and len(fixed) == len(item.shape):
        return fixed
    raise InputError(
        f"The input {item.name!r}, {item.type} of shape {item.shape}, has no value. "
        f"Give it with --input {item.name}=FILE, or generate it with --shape {item.name}=SIZExSIZE."
    )


def _generate(item: Declared, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Floats are standard normal. Integers are 1, which is valid as a token, a mask, an index and a size."""
    element = re.fullmatch(r"tensor\((\w+)\)", item.type)
    if element is None or element[1] == "string":
        raise InputError(f"The input {item.name!r} is a {item.type}, and --shape generates only numeric tensors.")
    dtype: np.dtype[Any] = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(element[1].upper()))
    try:
        return np.ones(shape, dtype) if dtype.kind in "biu" else random.standard_normal(shape).astype(dtype)
    except (ValueError, MemoryError) as error:
        raise InputError(f"The shape {list(shape)} for {item.name!r} is too large to hold in memory.") from error
