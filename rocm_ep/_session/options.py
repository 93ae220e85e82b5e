"""SessionOptions and RunOptions, which are onnxruntime's."""

import operator
import os
from typing import Any, NoReturn

import numpy as np
import onnxruntime

from rocm_ep._base.errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._session.value import to_host, unwrap

__all__ = ["RunOptions", "SessionOptions"]


class SessionOptions(onnxruntime.SessionOptions):  # type: ignore[misc]
    """onnxruntime's SessionOptions. It also remembers the settings that cannot be read back from those."""

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[str, str] = {}
        self._sizes_by_name: dict[str, int] = {}
        self._sizes_by_denotation: dict[str, int] = {}
        self._operator_libraries: list[str] = []
        self._weights: dict[str, Array] = {}
        self._files: dict[str, bytes | memoryview] = {}
        self._lent: list[Any] = []  # what onnxruntime points to
        self._is_cancelled = self._reads_contexts = False

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        super().add_session_config_entry(key, value)
        self._entries[key] = value

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes_by_name[name] = _valid_size(name, size)
        super().add_free_dimension_override_by_name(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation] = _valid_size(denotation, size)
        super().add_free_dimension_override_by_denotation(denotation, size)

    def register_custom_ops_library(self, path: str | os.PathLike[str], /) -> None:
        super().register_custom_ops_library(os.fspath(path))
        self._operator_libraries.append(os.fspath(path))

    def add_initializer(self, *arguments: Any) -> None:
        """Takes a name and an OrtValue."""
        name, value = arguments
        super().add_initializer(name, self._add_weight(name, value))

    def add_external_initializers(self, *arguments: Any) -> None:
        """Takes a list of names and a list of OrtValues."""
        names, values = arguments
        if len(names) != len(values):
            raise InputError(f"There are {len(names)} names, and {len(values)} values. Give one for each.")
        super().add_external_initializers(list(names), list(map(self._add_weight, names, values)))

    def add_external_initializers_from_files_in_memory(self, *arguments: Any) -> None:
        """Takes a list of the files' names, a list of buffers, and a list of their lengths."""
        super().add_external_initializers_from_files_in_memory(*arguments)
        for name, buffer, length in zip(*arguments, strict=True):
            self._files[name] = memoryview(buffer).cast("B")[:length]

    def set_load_cancellation_flag(self, value: bool, /) -> None:
        super().set_load_cancellation_flag(value)
        self._is_cancelled = bool(value)

    if hasattr(onnxruntime.SessionOptions, "set_ep_context_data_read_func"):

        def set_ep_context_data_read_func(self, *arguments: Any, **keywords: Any) -> None:
            super().set_ep_context_data_read_func(*arguments, **keywords)
            self._reads_contexts = True

    def add_provider(self, *arguments: Any) -> NoReturn:
        raise InputError("rocm-ep takes its providers from InferenceSession's `providers` argument. Name them there.")

    add_provider_for_devices = set_provider_selection_policy = set_provider_selection_policy_delegate = add_provider

    def _add_weight(self, name: str, value: Any) -> Any:
        """Returns it as onnxruntime's value, since these options may be given to onnxruntime too."""
        from rocm_ep._runtime.cpu.values import to_ort_value

        array = to_host(unwrap(value))
        if not isinstance(array, np.ndarray):
            raise InputError(f"The initializer {name!r} must be an OrtValue of a tensor, not {type(value).__name__}.")
        if name in self._weights:
            raise InputError(f"The initializer {name!r} has been added already. Use new SessionOptions.")
        self._lent.append(value if isinstance(value, onnxruntime.OrtValue) else to_ort_value(array))
        self._weights[name] = array
        return self._lent[-1]


class RunOptions(onnxruntime.RunOptions):  # type: ignore[misc]
    """onnxruntime's RunOptions. It also remembers the settings that cannot be read back from those."""

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[str, str] = {}
        self._adapters: list[Any] = []  # onnxruntime only points to them
        self._adapters_alone: Any = None  # options with the same adapters, and nothing else

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        super().add_run_config_entry(key, value)
        self._entries[key] = value

    def add_active_adapter(self, adapter: Any, /) -> None:
        super().add_active_adapter(adapter)
        self._adapters.append(adapter)
        alone = onnxruntime.RunOptions()
        for item in self._adapters:
            alone.add_active_adapter(item)
        self._adapters_alone = alone


def _valid_size(name: str, size: int) -> int:
    if not 0 <= operator.index(size) < 2**63:
        raise InputError(f"The dimension {name!r} cannot have the size {size}. Give a size of 0 or more.")
    return operator.index(size)
