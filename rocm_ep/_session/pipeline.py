"""Runs a model's partitions one after another."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocm_ep._base.errors import ProviderError
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.registry import DeviceArray, Memory, Provider
from rocm_ep._session.steps import CpuStep, ProviderStep, Step
from rocm_ep._session.value import copy_into, to_host

# Where an output goes: into this array, or into a new one on this provider's device, or (None) on the host.
Destination = np.ndarray[Any, Any] | DeviceArray | Provider | None


class Pipeline:
    def __init__(self, graph: Graph, steps: Sequence[Step]) -> None:
        self.steps = self.last_steps = tuple(steps)
        self._constants = {name: graph.constants[name] for name in graph.outputs if name in graph.constants}
        self._computed = {name for step in steps for name in step.outputs}
        self._outputs = frozenset(graph.outputs)
        self._resident = _resident_values(graph, steps)
        last_readers = {name: step for step in steps for name in step.inputs if name not in self._outputs}
        self._released = {step: {name for name in step.inputs if last_readers.get(name) is step} for step in steps}

    def run(
        self, feeds: Mapping[str, Any], names: Sequence[str], destinations: Mapping[str, Destination], run_options: Any
    ) -> list[Any]:
        """The outputs `names`, none of which shares memory with a feed, a weight or another."""
        values = {**self._constants, **feeds}
        steps = self.steps if self._outputs.issubset(names) else self._steps_for(names)
        for step in steps:
            if run_options is not None and run_options.terminate:
                raise ProviderError("The run was stopped, because RunOptions.terminate is set.")
            inputs = [values[name] for name in step.inputs]
            if isinstance(step, CpuStep):
                outputs = step.run(inputs, run_options)
            else:
                requests = [self._request(step, name, destinations.get(name), steps) for name in step.outputs]
                outputs = step.run(inputs, requests)
            values.update(zip(step.outputs, outputs, strict=True))
            for name in self._released[step]:
                del values[name]
        self.last_steps = steps

        results = []
        unclaimed = self._computed.intersection(names)
        for name in names:
            results.append(_deliver(name, values[name], destinations.get(name), is_new=name in unclaimed))
            unclaimed.discard(name)
        return results

    def _steps_for(self, names: Sequence[str]) -> tuple[Step, ...]:
        needed, steps = set(names), []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.outputs):
                steps.append(step)
                needed.update(step.inputs)
        return tuple(reversed(steps))

    def _request(self, step: ProviderStep, name: str, destination: Destination, steps: Sequence[Step]) -> Any:
        if destination is None:
            return Memory.DEVICE if name in self._resident else Memory.HOST
        device = destination.provider if isinstance(destination, DeviceArray) else destination
        if isinstance(device, Provider) and not device.shares_memory_with(step.provider):
            return Memory.DEVICE if device.library is step.provider.library else Memory.HOST
        # The caller may have bound one array both to this output and to an input that a later step reads.
        if step is steps[-1] and not isinstance(destination, Provider):
            return destination
        return Memory.DEVICE if isinstance(device, Provider) else Memory.HOST


def _resident_values(graph: Graph, steps: Sequence[Step]) -> set[str]:
    """What passes between partitions of one GPU, and so stays in its memory. Integers do not: many are shapes."""
    makers = {
        name: step.provider
        for step in steps
        if isinstance(step, ProviderStep) and step.provider.library.api.allocate
        for name in step.outputs
        if name not in graph.outputs and (dtype := graph.types[name].dtype) is not None and dtype.kind == "f"
    }
    read_elsewhere = {
        name for step in steps for name in step.inputs if isinstance(step, CpuStep) or makers.get(name) != step.provider
    }
    return makers.keys() - read_elsewhere


def _deliver(name: str, value: Any, destination: Destination, *, is_new: bool) -> Any:
    if destination is None:
        return to_host(value) if is_new or isinstance(value, DeviceArray) else copy.deepcopy(value)
    if isinstance(destination, Provider):
        if is_new and isinstance(value, DeviceArray) and value.provider.shares_memory_with(destination):
            return value
        if not isinstance(value, np.ndarray | DeviceArray) or value.dtype.hasobject:
            return value  # only numeric tensors live on a device
        destination = destination.empty(value.shape, value.dtype)
    if value is not destination:
        copy_into(destination, value, f"The array bound to the output {name!r}")
    return destination
