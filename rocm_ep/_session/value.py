"""OrtValue."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rocm_ep._base.errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._plan.element_types import DTYPES, ELEMENT_TYPES, has_element_type
from rocm_ep._runtime.registry import DeviceArray, Provider
from rocm_ep._session import dlpack
from rocm_ep._session.devices import find_device
from rocm_ep._session.foreign import adopt, adopt_view, is_foreign
from rocm_ep._session.providers import ROCM

_STRING = 8  # ONNX's number for the type


class OrtValue:
    """A tensor in host or device memory, or another value that a model returned."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """On the CPU it shares the memory of a contiguous array. On a GPU it is a copy."""
        if not isinstance(numpy_obj, np.ndarray):
            raise InputError(f"ortvalue_from_numpy takes a NumPy array, not {type(numpy_obj).__name__}.")
        array = np.asarray(numpy_obj, read_dtype(numpy_obj.dtype), order="C")
        device = find_device(device_type, device_id)
        return cls(array if device is None else device.to_device(array))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """The bits of `data`, read as another type of the same width."""
        dtype = read_dtype(onnx_element_type)
        array = cls.ortvalue_from_numpy(data).numpy()
        if dtype.itemsize != array.itemsize:
            raise InputError(f"Elements of {array.dtype} cannot be read as {dtype}. Give an array of the same width.")
        return cls(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """An uninitialised tensor. `element_type` is a NumPy type, or ONNX's number for one."""
        shape, dtype, device = read_shape(shape), read_dtype(element_type), find_device(device_type, device_id)
        return cls(np.empty(shape, dtype) if device is None else device.empty(shape, dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Shares the memory of another library's tensor, or of a DLPack capsule."""
        if isinstance(data, np.ndarray):
            return cls(data)
        if not is_foreign(data):
            raise InputError(f"from_dlpack takes a tensor that has __dlpack__, not {type(data).__name__}.")
        return cls(adopt(data))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The elements are complete by now, so any stream may read them at once."""
        tensor, device = self._tensor(), self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != device:
            if tuple(dl_device) != (dlpack.DeviceType.CPU, 0) or copy is False:
                raise BufferError(f"The tensor is on the DLPack device {device}, and cannot be shared on {dl_device}.")
            return OrtValue(self.numpy()).__dlpack__(max_version=max_version)
        if isinstance(tensor, DeviceArray):
            if copy:
                original, tensor = tensor, tensor.provider.empty(tensor.shape, tensor.dtype)
                tensor.copy_from(original)
            tensor.share()
            view = dlpack.View(tensor.address, tensor.shape, tensor.dtype, None, tensor.writable, tensor)
        else:
            tensor = tensor.copy() if copy else tensor
            dtype = read_dtype(tensor.dtype)
            view = dlpack.View(tensor.ctypes.data, tensor.shape, dtype, tensor.strides, tensor.flags.writeable, tensor)
        return dlpack.make_capsule(view, device, max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        tensor, types = self._tensor(), dlpack.DeviceType
        if not isinstance(tensor, DeviceArray):
            return types.CPU, 0
        on_nvidia = types.CUDA_MANAGED if tensor.is_managed else types.CUDA
        return types.ROCM if tensor.provider.name == ROCM else on_nvidia, tensor.provider.device_id

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        tensor = self._value
        if not isinstance(tensor, DeviceArray) or tensor.dtype.isbuiltin != 1:
            raise AttributeError("Only a tensor on a GPU, of one of NumPy's own types, has __cuda_array_interface__.")
        tensor.share()
        data = (tensor.address if tensor.nbytes else 0, not tensor.writable)
        return {"version": 3, "shape": tensor.shape, "typestr": tensor.dtype.str, "data": data, "stream": None}

    def numpy(self) -> Array:
        """The array itself on the CPU, and a copy from a GPU."""
        tensor = self._tensor()
        return tensor.numpy() if isinstance(tensor, DeviceArray) else tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=True) if copy else np.asarray(self.numpy(), dtype)

    def update_inplace(self, data: Any) -> None:
        """Overwrites the elements, and keeps the address."""
        source = unwrap(data)
        if not isinstance(source, np.ndarray | DeviceArray):
            raise InputError(f"update_inplace takes a NumPy array, an OrtValue or a tensor, not {type(data).__name__}.")
        copy_into(self._tensor(), source, "The OrtValue")

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor.address if isinstance(tensor, DeviceArray) else int(tensor.ctypes.data)

    def device_name(self) -> str:
        return "cuda" if isinstance(self._value, DeviceArray) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        from rocm_ep._graph.value_types import describe_value

        return describe_value(np.empty(0, self._value.dtype) if self.is_tensor() else self._value)

    def element_type(self) -> int:
        dtype = self._tensor().dtype
        return _STRING if dtype.hasobject else ELEMENT_TYPES[dtype]

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | DeviceArray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)

    def _tensor(self) -> Array | DeviceArray:
        if not isinstance(self._value, np.ndarray | DeviceArray):
            raise InputError("This OrtValue is not a tensor. Get such outputs from InferenceSession.run().")
        return self._value


def unwrap(value: Any, at_hand: Sequence[Provider] = ()) -> Any:
    """What an OrtValue or another library's tensor holds. Anything else comes back as it is."""
    if isinstance(value, OrtValue):
        return value._value
    if type(value).__name__ == "OrtValue":
        from rocm_ep._runtime.cpu.values import view_ort_value

        if not value.is_tensor() or value.device_name().lower() == "cpu":
            return view_ort_value(value)
        shape, dtype = tuple(value.shape()), read_dtype(value.element_type())
        return adopt_view(dlpack.View(value.data_ptr(), shape, dtype, owner=value), at_hand)
    return adopt(value, at_hand) if is_foreign(value) else value


def to_host(value: Any) -> Any:
    return value.numpy() if isinstance(value, DeviceArray) else value


def copy_into(target: Array | DeviceArray, source: Any, what: str) -> None:
    if not isinstance(source, np.ndarray | DeviceArray):
        raise InputError(f"{what} is a tensor, and cannot hold a {type(source).__name__}.")
    if (target.shape, target.dtype) != (source.shape, source.dtype):
        raise InputError(
            f"{what} is {target.dtype}{list(target.shape)}, and cannot hold {source.dtype}{list(source.shape)}."
        )
    check_writable(target, what)
    if isinstance(target, DeviceArray):
        target.copy_from(source)
    else:
        target[...] = to_host(source)


def check_writable(tensor: Array | DeviceArray, what: str) -> None:
    if not (tensor.writable if isinstance(tensor, DeviceArray) else tensor.flags.writeable):
        raise InputError(f"{what} is read-only. Use a writable array.")


def read_dtype(element_type: Any) -> np.dtype[Any]:
    try:
        dtype = DTYPES[element_type] if isinstance(element_type, int) else np.dtype(element_type)
        dtype = dtype if dtype.isnative else dtype.newbyteorder()
        if element_type is not None and has_element_type(dtype):
            return dtype
    except (KeyError, TypeError):
        pass
    raise InputError(f"{element_type!r} is not a numeric element type. Give one such as numpy.float32.")


def read_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(shape) if np.iterable(shape) else (None,)
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
        raise InputError(f"{shape!r} is not a shape. Give a list of sizes, none of them negative.")
    return tuple(int(size) for size in sizes if size is not None)
