"""SessionOptions and RunOptions, which are onnxruntime's."""

import operator
import os
from typing import Any, NoReturn

import onnxruntime
from onnxruntime import RunOptions

from rocm_ep._base.errors import InputError

__all__ = ["RunOptions", "SessionOptions"]


class SessionOptions(onnxruntime.SessionOptions):  # type: ignore[misc]
    """onnxruntime's SessionOptions. It also remembers the settings that cannot be read back from those."""

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[str, str] = {}
        self._sizes_by_name: dict[str, int] = {}
        self._sizes_by_denotation: dict[str, int] = {}
        self._operator_libraries: list[str] = []

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        super().add_session_config_entry(key, value)
        self._entries[key] = value

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes_by_name[name] = _valid_size(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation] = _valid_size(denotation, size)

    def register_custom_ops_library(self, path: str | os.PathLike[str], /) -> None:
        super().register_custom_ops_library(os.fspath(path))
        self._operator_libraries.append(os.fspath(path))

    def add_initializer(self, *arguments: Any) -> NoReturn:
        raise InputError("rocm-ep reads weights only from the model and its external data. Save them there.")

    def add_provider(self, *arguments: Any) -> NoReturn:
        raise InputError("rocm-ep takes its providers from InferenceSession's `providers` argument. Name them there.")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer
    add_provider_for_devices = set_provider_selection_policy = set_provider_selection_policy_delegate = add_provider


def _valid_size(name: str, size: int) -> int:
    if not 0 <= operator.index(size) < 2**63:
        raise InputError(f"The dimension {name!r} cannot have the size {size}. Give a size of 0 or more.")
    return operator.index(size)
