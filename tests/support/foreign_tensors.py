"""Stands in for PyTorch or CuPy on the emulated device. Nothing here tells rocm-ep where its memory is."""

import ctypes

import numpy as np

from rocm_ep._session import dlpack
from tests.support.emulated_hip import EmulatedHip

_NON_BLOCKING, _ANY_DIRECTION = 1, 4
KINDS = ("host", "pinned", "managed", "gpu0", "gpu1")


class Framework:
    def __init__(self, provider):
        self.hip = EmulatedHip.under(provider)

    def current_device(self):
        return ctypes.c_int32(self.hip.create("hipGetDevice")).value

    def on_device(self, device_id, action):
        previous = self.current_device()
        self.hip.hipSetDevice(device_id)
        try:
            return action()
        finally:
            self.hip.hipSetDevice(previous)

    def stream(self, device_id=0):
        return self.on_device(device_id, lambda: self.hip.create("hipStreamCreateWithFlags", _NON_BLOCKING))

    def tensor(self, array, kind, stream=None):
        """With a stream, where 0 is the default one, its elements arrive only once someone waits for that."""
        return Tensor(self, np.ascontiguousarray(array), kind, stream)


class Tensor:
    def __init__(self, framework, array, kind, stream):
        self.framework, self.hip, self.shape, self.dtype, self.stream = (
            framework,
            framework.hip,
            array.shape,
            array.dtype,
            stream,
        )
        self.device_id = int(kind == "gpu1")
        if kind == "host":
            self._memory = array.copy()
            self.address = self._memory.ctypes.data
            return
        function = {"pinned": "hipHostMalloc", "managed": "hipMallocManaged"}.get(kind, "hipMalloc")
        self.address = framework.on_device(self.device_id, lambda: self.hip.create(function, array.nbytes, 0))
        copy = (self.address, array.ctypes.data, array.nbytes, _ANY_DIRECTION)
        if stream is None:
            self.hip.hipMemcpy(*copy)
        else:
            framework.on_device(self.device_id, lambda: self.hip.hipMemcpyAsync(*copy, stream))

    def read(self):
        """Waits for nothing, so it shows a result that is not complete."""
        memory = (ctypes.c_char * (self.dtype.itemsize * int(np.prod(self.shape)))).from_address(self.address)
        return np.frombuffer(memory, self.dtype).reshape(self.shape).copy()

    def by_interface(self, **changes):
        interface = {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": (self.address, False)}
        stream = 1 if self.stream == 0 else self.stream
        return type(
            "Array", (), {"__cuda_array_interface__": interface | {"stream": stream} | changes, "owner": self}
        )()

    def by_dlpack(self):
        return _DlpackTensor(self)


class _DlpackTensor:
    """It names its device as ROCm's, whatever memory it has."""

    def __init__(self, tensor):
        self.tensor, self.consumer_streams = tensor, []

    def __dlpack_device__(self):
        return dlpack.DeviceType.ROCM, self.tensor.device_id

    def __dlpack__(self, *, stream=None, max_version=None):
        tensor, hip = self.tensor, self.tensor.hip
        self.consumer_streams.append(stream)

        def order():
            event = hip.create("hipEventCreate")
            hip.hipEventRecord(event, tensor.stream)
            hip.hipStreamWaitEvent(stream, event, 0)

        if tensor.stream is not None:
            tensor.framework.on_device(tensor.device_id, order)
        view = dlpack.View(tensor.address, tensor.shape, tensor.dtype, owner=tensor)
        return dlpack.make_capsule(view, self.__dlpack_device__(), max_version)
