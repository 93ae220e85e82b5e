"""Runs an IOBinding straight on its provider, and looks only at what has been bound since the last run."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rocm_ep._runtime.registry import DeviceArray, Executable, Memory, Provider
from rocm_ep._runtime.registry.frame import BoundFrame
from rocm_ep._session.signature import Signature, check_feed
from rocm_ep._session.value import unwrap


@dataclass(frozen=True)
class DirectRoute:
    """Where one provider has the whole model: its executable, and the place of each tensor there."""

    executable: Executable
    stream: int
    signature: Signature
    gpus: list[Provider]
    inputs: Mapping[str, int]  # those that it uses
    outputs: Mapping[str, int]


class StandingRun:
    def __init__(self, route: DirectRoute, inputs: Mapping[str, Any], destinations: Mapping[str, Any]) -> None:
        """The binding adds a name to `stale_inputs` or `stale_outputs` whenever it binds that."""
        self.route, self._inputs, self._destinations = route, inputs, destinations
        self.stale_inputs, self.stale_outputs = dict.fromkeys(inputs), dict.fromkeys(destinations)

    @functools.cached_property
    def _frame(self) -> BoundFrame:
        return self.route.executable.new_frame(len(self.route.inputs))

    def run(self, should_stop: Callable[[], bool] | None) -> list[Any] | None:
        """The outputs, in the model's order. None if the binding needs the session's general way."""
        route = self.route
        is_whole = self._inputs.keys() == route.signature.inputs.keys() and len(self._destinations) == len(
            route.outputs
        )
        if not is_whole or (self.stale_inputs and not self._set_inputs()):
            return None
        if self.stale_outputs and not self._set_outputs():
            return None
        return route.executable.run_frame(self._frame, route.stream, should_stop)

    def _set_inputs(self) -> bool:
        """Only our own device arrays cannot change between runs, so any other value stays stale."""
        route, changeable, arrays = self.route, dict[str, None](), []
        library, declared, places = route.executable.provider.library, route.signature.inputs, route.inputs
        for name in self.stale_inputs:
            if type(value := self._inputs[name]) is not DeviceArray:
                value, changeable[name] = check_feed(name, declared[name], value, route.gpus), None
            is_out_of_reach = type(value) is DeviceArray and value.provider.library is not library
            if is_out_of_reach or (declared[name].shape == () and value.shape):
                return False
            if name in places:
                arrays.append((places[name], value))
        self._frame.set_inputs(arrays)
        self.stale_inputs = changeable
        return True

    def _set_outputs(self) -> bool:
        route, changeable, requests = self.route, dict[str, None](), []
        provider, on_host, on_device = route.executable.provider, Memory.HOST, Memory.DEVICE
        for name in self.stale_outputs:
            request = self._destinations[name]
            if request is None or request is provider:
                request = on_host if request is None else on_device
            elif isinstance(request, Provider):
                return False
            else:
                if type(request) is not DeviceArray:
                    request, changeable[name] = unwrap(request, route.gpus), None
                if isinstance(request, DeviceArray) and not request.provider.shares_memory_with(provider):
                    return False
            requests.append((route.outputs[name], request))
        self._frame.set_outputs(requests)
        self.stale_outputs = changeable
        return True
