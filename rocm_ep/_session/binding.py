"""IOBinding: runs on memory that the caller chooses."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rocm_ep._errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._registry import DeviceArray, Provider
from rocm_ep._session.pipeline import Destination
from rocm_ep._session.signature import check_feed
from rocm_ep._session.value import OrtValue, find_device, read_dtype, read_shape, unwrap

if TYPE_CHECKING:
    from rocm_ep._session.session import InferenceSession


class IOBinding:
    """As in onnxruntime. Use one from one thread at a time."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._destinations: dict[str, Destination] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = check_feed(name, self._session._signature.input_type(name), arr_on_cpu)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The memory stays the caller's, who keeps it alive."""
        self.bind_ortvalue_input(name, OrtValue(self._borrow(device_type, device_id, element_type, shape, buffer_ptr)))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = check_feed(name, self._session._signature.input_type(name), ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, each run allocates the output on that device."""
        if buffer_ptr is None:
            self._bind_output(name, self._device(device_type, device_id))
        elif element_type is None or shape is None:
            raise InputError(f"The output {name!r} is bound to a buffer, so give its element_type and shape too.")
        else:
            self._bind_output(name, self._borrow(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        tensor = unwrap(ortvalue)
        if not isinstance(tensor, np.ndarray | DeviceArray):
            raise InputError(f"The output {name!r} must be bound to a tensor, not {type(tensor).__name__}.")
        self._bind_output(name, tensor)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were first bound."""
        if waiting := [name for name in self._destinations if name not in self._results]:
            raise InputError(f"The outputs {waiting} have no value yet. Call run_with_iobinding() first.")
        return [OrtValue(self._results[name]) for name in self._destinations]

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = [output._value for output in self.get_outputs()]
        return [v.numpy() if isinstance(v, DeviceArray) else v.copy() if v is not None else None for v in values]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for: binding starts no copy."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: a run returns once its outputs are complete."""

    def _run(self, run_options: Any) -> None:
        if not self._destinations:
            raise InputError("No output is bound. Call bind_output() for each output that you want.")
        names = list(self._destinations)
        results = self._session._engine.run_to(names, self._inputs, self._destinations, run_options)
        self._results = dict(zip(names, results, strict=True))

    def _bind_output(self, name: str, destination: Destination) -> None:
        self._session._signature.check_output_names([name])
        self._destinations[name] = destination
        self._results.pop(name, None)
        if isinstance(destination, np.ndarray | DeviceArray):
            self._results[name] = destination

    def _device(self, device_type: str, device_id: int) -> Provider | None:
        return find_device(device_type, device_id, [item.provider for item in self._session._engine.opened.values()])

    def _borrow(
        self, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], address: int
    ) -> Array | DeviceArray:
        shape, dtype, device = read_shape(shape), read_dtype(element_type), self._device(device_type, device_id)
        size = math.prod(shape) * dtype.itemsize
        if not isinstance(address, int | np.integer) or not bool(size) <= int(address) < 2**64 or size >= 2**63:
            raise InputError(f"{address!r} is not the address of {size} bytes. Give the buffer's data_ptr().")
        if device is not None:
            return DeviceArray(device, shape, dtype, int(address))
        if not size:
            return np.empty(shape, dtype)
        return np.frombuffer(memoryview((ctypes.c_char * size).from_address(int(address))), dtype).reshape(shape)
