"""A model's inputs, from --input and --shape."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rocm_ep._base.errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._tools.cli.feed_files import Found, read_values
from rocm_ep._tools.cli.feed_values import as_input, element_type
from rocm_ep._tools.cli.output import log

EVERY_OTHER = ""
_SHAPE = re.compile(r"[(\[]? *([0-9]{1,18}( *[xX\u00d7,] *[0-9]{1,18})*,?)? *[)\]]?")


class Declared(Protocol):
    """An item of a session's `get_inputs()`."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def shape(self) -> Sequence[int | str | None] | None: ...


def make_feeds(declared: Sequence[Declared], files: Sequence[str], shapes: Sequence[str]) -> dict[str, Array]:
    types = {item.name: item.type for item in declared}
    feeds: dict[str, Array] = {}
    for argument in files:
        for name, array in _read(argument, types):
            if name in feeds:
                raise InputError(f"--input gives {name!r} twice.")
            feeds[name] = array
    wanted = parse_shapes(shapes, list(types))
    if both := sorted(feeds.keys() & wanted.keys()):
        raise InputError(f"Both --input and --shape give {both[0]!r}. Leave one out.")
    random = np.random.default_rng(0)
    for item in declared:
        if item.name not in feeds and (item.name in wanted or not item.type.startswith("optional(")):
            shape = _choose_shape(item, wanted, may_assume=not files)
            feeds[item.name] = _generate(item, shape, random)
            log(f"Generated {item.name}: {feeds[item.name].dtype}{list(shape)}")
    return feeds


def parse_shapes(arguments: Sequence[str], names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """By input. A shape with no name is under EVERY_OTHER."""
    shapes = {}
    for argument in arguments:
        name, _, sizes = argument.rpartition("=")
        if name != EVERY_OTHER and name not in names:
            raise InputError(f"--shape names {name!r}, and the model's inputs are {', '.join(names)}.")
        if not _SHAPE.fullmatch(sizes):
            raise InputError(f"{sizes!r} is not a shape. Write one as 1x3x224x224.")
        shapes[name] = tuple(map(int, re.findall("[0-9]+", sizes)))
    return shapes


def _read(argument: str, types: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    given, file = _split(argument, types)
    values = read_values(Path(os.path.expanduser(file)))  # noqa: PTH111 (a shell leaves the ~ in NAME=~/FILE)
    if given and (len(values) != 1 or values[0].name not in (None, given)):
        raise InputError(f"{file} names its own arrays. Pass it as --input {file}.")
    for found in values:
        name = given or _choose_name(found, list(types), file)
        if name in types:
            yield name, as_input(found.value, name, types[name], file)
        elif isinstance(found.value, np.ndarray):
            yield name, found.value  # it may override an initializer, which the session decides
        else:
            raise InputError(f"{file} gives {name!r}, and the model's inputs are {', '.join(types)}.")


def _split(argument: str, names: Collection[str]) -> tuple[str, str]:
    """The input's name, if there is one, and the file. Either may hold an equals sign."""
    if os.path.exists(argument) or "=" not in argument:  # noqa: PTH110 (Path's raises for a name that is too long)
        return "", argument
    known = [name for name in names if argument.startswith(f"{name}=")]
    name = max(known, key=len, default=argument.partition("=")[0])
    return name, argument[len(name) + 1 :]


def _choose_name(found: Found, names: Sequence[str], file: str) -> str:
    if found.name is not None:
        return found.name
    if found.suggested_name in names:
        return found.suggested_name
    if found.position is not None and found.position < len(names):
        return names[found.position]
    if len(names) != 1:
        raise InputError(f"Say which input {file} is, as --input NAME={file}. The inputs are {', '.join(names)}.")
    return names[0]


def _choose_shape(item: Declared, wanted: Mapping[str, tuple[int, ...]], may_assume: bool) -> tuple[int, ...]:
    """With `may_assume`, a shape that the model fixes needs no --shape. Beside real inputs, that would hide a slip."""
    for name in (item.name, EVERY_OTHER):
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
    dtype = element_type(item.type)
    if dtype is None or dtype.hasobject:
        raise InputError(f"The input {item.name!r} is a {item.type}, and --shape generates only numeric tensors.")
    try:
        return np.ones(shape, dtype) if dtype.kind in "biu" else random.standard_normal(shape).astype(dtype)
    except (ValueError, MemoryError) as error:
        raise InputError(f"The shape {list(shape)} for {item.name!r} is too large to hold in memory.") from error
