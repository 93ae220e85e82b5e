"""Runs a loaded blob. `run` is the hot path of every session, so it counts microseconds."""

import ctypes
import functools
import math
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import addressof
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._graph.model import Array
from rocm_ep._plan.element_types import DTYPES, ELEMENT_TYPES
from rocm_ep._runtime.registry import abi
from rocm_ep._runtime.registry.abi import Memory, address_of, first_byte
from rocm_ep._runtime.registry.host import Blob
from rocm_ep._runtime.registry.library import release_with
from rocm_ep._runtime.registry.memory import DeviceArray, ProviderHandle, dense
from rocm_ep._runtime.registry.timing import TimedLaunch, reporting_to

AnyArray = Array | DeviceArray
_T = TypeVar("_T")

# `struct` reads and writes a RocmEpTensor several times as fast as ctypes' fields do.
_TENSOR_BYTES = ctypes.sizeof(abi.Tensor)
_WRITE_TENSOR = [struct.Struct(f"Piiq{rank}q").pack_into for rank in range(abi.MAX_RANK + 1)]
_WRITE_DATA = struct.Struct("P").pack_into
_READ_TYPE_AND_RANK = struct.Struct("8xi4xq").unpack_from
_READ_DIMS = {rank: struct.Struct(f"24x{rank}q").unpack_from for rank in range(abi.MAX_RANK + 1)}
_SHOULD_STOP = ctypes.CFUNCTYPE(ctypes.c_int32)


@dataclass(frozen=True)
class Compiled:
    blob: Blob
    kernels_compiled: int  # cache hits apart


class DeclinedInputsError(ProviderError):
    """The blob's guesses about its inputs were wrong, and there is no complete one."""


class _Frame:
    """A RocmEpRun with its tensors, reused from run to run."""

    def __init__(self, input_count: int, output_count: int) -> None:
        self.input_count = input_count
        self.inputs = (abi.Tensor * input_count)()
        self.outputs = (abi.Tensor * output_count)()
        self.input_bytes = memoryview(self.inputs).cast("B") if input_count else memoryview(bytearray())
        self.output_bytes = memoryview(self.outputs).cast("B") if output_count else memoryview(bytearray())
        self.output_offsets = range(0, output_count * _TENSOR_BYTES, _TENSOR_BYTES)
        self.run = abi.Run(addressof(self.inputs), input_count, addressof(self.outputs), output_count)
        self.pointer = ctypes.c_void_p(addressof(self.run))
        self.should_stop: Callable[[], bool] | None = None

    @functools.cached_property
    def stop_callback(self) -> ctypes.c_void_p:
        """Calls `should_stop`. It is made once, since that takes longer than the rest of a run's preparation."""
        frame = weakref.proxy(self)
        return ctypes.cast(_SHOULD_STOP(lambda: frame.should_stop()), ctypes.c_void_p)


class _Loaded:
    """A RocmEpExecutable. A run holds a reference, so replacing it never unloads it under another thread."""

    def __init__(self, provider: ProviderHandle, compiled: Compiled) -> None:
        library = provider.library
        blob = np.frombuffer(compiled.blob, np.uint8)
        self.handle = ctypes.c_void_p()
        library.check(library.api.load(provider.handle, blob.ctypes.data, blob.size, self.handle))
        release_with(self, library.api.unload, self.handle, parent=provider)


class Executable:
    """A partition, ready to run from any number of threads. Inputs and outputs are in the graph's order."""

    def __init__(
        self,
        provider: ProviderHandle,
        compiled: Compiled,
        output_count: int,
        compile_complete: Callable[[], Compiled] | None = None,
    ) -> None:
        self.provider = provider
        self.kernels_compiled = compiled.kernels_compiled
        self._loaded = _Loaded(provider, compiled)
        self._output_count = output_count
        self._compile_complete = compile_complete
        self._completing = threading.Lock()
        self._frames: list[_Frame] = []
        self._bound_frames: list[_Frame] = []  # apart, so that `run` need not reset what `run_bound` sets
        self._last_run = abi.Run()
        api = provider.library.api
        self._start, self._finish, self._cancel = api.start_run, api.finish_run, api.cancel_run

    @property
    def launches(self) -> int:
        """Kernels launched by the last run."""
        return int(self._last_run.launches)

    @property
    def arena_bytes(self) -> int:
        """Device memory held for inputs, outputs and intermediate values, as of the last run."""
        return int(self._last_run.arena_bytes)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Runs on host arrays of any strides. The outputs own their data."""
        frame = self._take_frame(self._frames, len(inputs))
        tensors, offset, copies = frame.input_bytes, 0, []
        for array in inputs:
            try:
                address = addressof(first_byte(array))
                rank = array.ndim
                _WRITE_TENSOR[rank](tensors, offset, address, ELEMENT_TYPES[array.dtype], 0, rank, *array.shape)
            except (TypeError, ValueError, AttributeError, IndexError):
                copies.append(self._write_input(tensors, offset, array))
            offset += _TENSOR_BYTES
        outputs = self._execute(frame, self._allocate_on_host)
        self._frames.append(frame)
        return outputs

    def run_bound(
        self,
        inputs: Sequence[AnyArray],
        outputs: Sequence[AnyArray | Memory],
        stream: int = 0,
        should_stop: Callable[[], bool] | None = None,
        timed: list[TimedLaunch] | None = None,
    ) -> list[AnyArray]:
        """Runs on host or device arrays, and returns when the outputs are complete.

        Each of `outputs` is an array to fill, or the memory in which to allocate a new one.
        The work is ordered after what is on `stream`, a handle of the provider's runtime, and after what the
        arrays are waiting for. A long run asks `should_stop` from time to time. Given `timed`, each launch is
        timed, and added to it.
        """
        if len(outputs) != self._output_count:
            raise InputError(f"{len(outputs)} outputs were bound, and the model has {self._output_count}.")
        frame = self._take_frame(self._bound_frames, len(inputs))
        frame.run.stream = self._choose_stream(stream, (*inputs, *outputs))
        frame.run.report_launch = report = None if timed is None else reporting_to(timed)
        frame.should_stop = should_stop
        frame.run.should_stop = None if should_stop is None else frame.stop_callback
        kept = [self._write_input(frame.input_bytes, i * _TENSOR_BYTES, array) for i, array in enumerate(inputs)]
        for tensor, output in zip(frame.outputs, outputs, strict=True):
            tensor.memory = self._memory_of(output)
        results = self._execute(frame, lambda started: self._place_outputs(started, outputs))
        del kept, report
        frame.should_stop = None
        self._bound_frames.append(frame)
        return results

    def _choose_stream(self, stream: int, values: Sequence[AnyArray | Memory]) -> int:
        """The run goes on the first stream that has pending work, and the host waits for any other."""
        for value in values:
            if isinstance(value, DeviceArray) and value.stream:
                if value.provider.shares_memory_with(self.provider) and stream in (0, value.stream):
                    stream = value.stream
                else:
                    value.wait()
        return stream

    def _take_frame(self, pool: list[_Frame], input_count: int) -> _Frame:
        try:
            frame = pool.pop()
            if frame.input_count == input_count:
                return frame
        except IndexError:
            pass
        return _Frame(input_count, self._output_count)

    def _execute(self, frame: _Frame, place_outputs: Callable[[_Frame], _T]) -> _T:
        loaded = self._loaded
        started = False
        try:
            try:
                status = self._start(loaded.handle, frame.pointer)
            except KeyboardInterrupt:  # raised as the call returns, so its status is lost
                started = bool(frame.run.state)
                raise
            if not status:
                started = True
                outputs = place_outputs(frame)
                started = False
                status = self._finish(loaded.handle, frame.pointer)
                if not status:
                    self._last_run = frame.run
                    return outputs
        finally:
            if started:
                self._cancel(loaded.handle, frame.pointer)
        error = self.provider.library.error(status)
        if status != abi.Status.NEEDS_COMPLETE:
            raise error
        if not self._load_complete(loaded):
            raise DeclinedInputsError(str(error))
        return self._execute(frame, place_outputs)

    def reload(self, compile_again: Callable[[bool], Compiled]) -> None:
        """Replaces the blob. `compile_again` takes whether it must be complete, as the present one may be."""
        with self._completing:
            compiled = compile_again(self._compile_complete is None)
            self._loaded = _Loaded(self.provider, compiled)
            self.kernels_compiled += compiled.kernels_compiled

    def _load_complete(self, declined: _Loaded) -> bool:
        """Whether there is now another blob to try."""
        with self._completing:
            if self._compile_complete is not None:
                compiled = self._compile_complete()
                self._loaded = _Loaded(self.provider, compiled)
                self.kernels_compiled += compiled.kernels_compiled
                self._compile_complete = None
        return self._loaded is not declined

    def _write_input(self, tensors: memoryview, offset: int, array: AnyArray) -> AnyArray:
        """Describes any input, and returns what must stay alive for the run."""
        if isinstance(array, DeviceArray):
            memory, address = self._memory_of(array), array.address
        elif isinstance(array, np.ndarray | np.generic):
            array = dense(array)
            memory, address = Memory.HOST, address_of(array)
        else:
            raise InputError(f"An input must be a NumPy array, not {type(array).__name__}.")
        rank = len(array.shape)
        if rank > abi.MAX_RANK:
            raise InputError(f"An input has {rank} dimensions, and a provider takes at most {abi.MAX_RANK}.")
        _WRITE_TENSOR[rank](tensors, offset, address, ELEMENT_TYPES[array.dtype], memory, rank, *array.shape)
        return array

    def _memory_of(self, value: AnyArray | Memory) -> Memory:
        if isinstance(value, DeviceArray):
            if value.provider.library is not self.provider.library:
                raise InputError(f"{value} is not on {self.provider.name}:{self.provider.device_id}. Copy it there.")
            return Memory.DEVICE
        return value if isinstance(value, Memory) else Memory.HOST

    def _read_output(self, tensors: memoryview, offset: int) -> tuple[tuple[int, ...], np.dtype[Any]]:
        element_type, rank = _READ_TYPE_AND_RANK(tensors, offset)
        try:
            return _READ_DIMS[rank](tensors, offset), DTYPES[element_type]
        except KeyError:
            raise ProviderError(f"{self.provider.name} gave an output of type {element_type}, rank {rank}.") from None

    def _allocate_on_host(self, frame: _Frame) -> list[Array]:
        tensors, outputs = frame.output_bytes, []
        for offset in frame.output_offsets:
            array = _empty(*self._read_output(tensors, offset))
            _WRITE_DATA(tensors, offset, address_of(array))
            outputs.append(array)
        return outputs

    def _place_outputs(self, frame: _Frame, requests: Sequence[AnyArray | Memory]) -> list[AnyArray]:
        tensors, outputs = frame.output_bytes, []
        for index, (offset, output) in enumerate(zip(frame.output_offsets, requests, strict=True)):
            shape, dtype = self._read_output(tensors, offset)
            if isinstance(output, Memory):
                output = _empty(shape, dtype) if output is Memory.HOST else self.provider.empty(shape, dtype)
            elif (output.shape, output.dtype) != (shape, dtype):
                raise _misfit(frame, index, output, shape, dtype)
            elif isinstance(output, np.ndarray) and not (output.flags.c_contiguous and output.flags.writeable):
                raise InputError(f"The array bound to output {index} must be writable and C-contiguous.")
            _WRITE_DATA(tensors, offset, output.address if isinstance(output, DeviceArray) else address_of(output))
            outputs.append(output)
        return outputs


def _misfit(frame: _Frame, index: int, bound: AnyArray, shape: tuple[int, ...], dtype: np.dtype[Any]) -> InputError:
    message = f"Output {index} is {dtype}{list(shape)}, and the array bound to it is {bound.dtype}{list(bound.shape)}."
    address = bound.address if isinstance(bound, DeviceArray) else address_of(bound)
    if math.prod(shape) > math.prod(bound.shape) and any(tensor.data == address for tensor in frame.inputs):
        message += (
            " That array is an input too. If it is a cache, the tokens have passed its capacity: bind a larger one."
        )
    return InputError(message)


def _empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise ProviderError(f"An output of {dtype}{list(shape)} cannot be allocated: {error}") from error
