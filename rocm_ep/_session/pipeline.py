"""Runs a model's partitions one after another."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocm_ep._base.errors import ProviderError
from rocm_ep._graph.mapping import private_copy
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.profile.recorder import Recording
from rocm_ep._runtime.registry import DeviceArray, Memory, Provider
from rocm_ep._session.runners import CpuRunner, ProviderRunner, Runner
from rocm_ep._session.value import copy_into, to_host

# Where an output goes: into this array, or into a new one on this provider's device, or (None) on the host.
Destination = np.ndarray[Any, Any] | DeviceArray | Provider | None


class Pipeline:
    def __init__(self, graph: Graph, runners: Sequence[Runner]) -> None:
        self.runners = self.last_runners = tuple(runners)
        self._constants = {
            name: private_copy(graph.constants[name]) for name in graph.outputs if name in graph.constants
        }
        self._computed = {name for runner in runners for name in runner.outputs}
        self._outputs = frozenset(graph.outputs)
        self._resident = _resident_values(graph, runners)
        last_readers = {name: runner for runner in runners for name in runner.inputs if name not in self._outputs}
        self._released = {
            runner: {name for name in runner.inputs if last_readers.get(name) is runner} for runner in runners
        }

    def run(
        self,
        feeds: Mapping[str, Any],
        names: Sequence[str],
        destinations: Mapping[str, Destination],
        run_options: Any,
        recording: Recording | None,
    ) -> list[Any]:
        """The outputs `names`, none of which shares memory with a feed, a weight or another."""
        values = {**self._constants, **feeds}
        runners = self.runners if self._outputs.issubset(names) else self._runners_for(names)
        should_stop = None if run_options is None else lambda: bool(run_options.terminate)
        for runner in runners:
            if should_stop and should_stop():
                raise stopped()
            inputs = [values[name] for name in runner.inputs]
            if isinstance(runner, CpuRunner):
                outputs = runner.run(inputs, run_options, recording)
            else:
                requests = [self._request(runner, name, destinations.get(name), runners) for name in runner.outputs]
                outputs = runner.run(inputs, requests, should_stop, recording)
            values.update(zip(runner.outputs, outputs, strict=True))
            for name in self._released[runner]:
                del values[name]
        self.last_runners = runners

        results = []
        unclaimed = self._computed.intersection(names)
        for name in names:
            results.append(_deliver(name, values[name], destinations.get(name), is_new=name in unclaimed))
            unclaimed.discard(name)
        return results

    def _runners_for(self, names: Sequence[str]) -> tuple[Runner, ...]:
        needed, runners = set(names), []
        for runner in reversed(self.runners):
            if not needed.isdisjoint(runner.outputs):
                runners.append(runner)
                needed.update(runner.inputs)
        return tuple(reversed(runners))

    def _request(self, runner: ProviderRunner, name: str, destination: Destination, runners: Sequence[Runner]) -> Any:
        if destination is None:
            return Memory.DEVICE if name in self._resident else Memory.HOST
        device = destination.provider if isinstance(destination, DeviceArray) else destination
        if isinstance(device, Provider) and not device.shares_memory_with(runner.provider):
            return Memory.DEVICE if device.library is runner.provider.library else Memory.HOST
        # The caller may have bound one array both to this output and to an input that a later runner reads.
        if runner is runners[-1] and not isinstance(destination, Provider):
            return destination
        return Memory.DEVICE if isinstance(device, Provider) else Memory.HOST


def stopped() -> ProviderError:
    return ProviderError("The run was stopped, because RunOptions.terminate is set.")


def _resident_values(graph: Graph, runners: Sequence[Runner]) -> set[str]:
    """What passes between partitions of one GPU, and so stays in its memory. Integers do not: many are shapes."""
    makers = {
        name: runner.provider
        for runner in runners
        if isinstance(runner, ProviderRunner) and runner.provider.library.api.allocate
        for name in runner.outputs
        if name not in graph.outputs and (dtype := graph.types[name].dtype) is not None and dtype.kind == "f"
    }
    read_elsewhere = {
        name
        for runner in runners
        for name in runner.inputs
        if isinstance(runner, CpuRunner) or makers.get(name) != runner.provider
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
