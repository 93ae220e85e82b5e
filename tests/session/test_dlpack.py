"""DLPack against another implementation, which is NumPy's."""

import ml_dtypes
import numpy as np
import pytest

from rocm_ep import OrtValue
from rocm_ep._base.errors import InputError
from tests.support.small_models import WHOLE, assert_same, feeds, on_cpu, on_device, reference

pytestmark = pytest.mark.host_code

NUMPY_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


class HostTensor:
    """Speaks only DLPack, and only as it was before version 1."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_numpy_shares_each_type_in_both_directions(dtype):
    array = np.arange(12).reshape(3, 4).astype(dtype)[:, ::2]
    for source in (HostTensor(array), array.__dlpack__(), array.__dlpack__(max_version=(1, 0))):
        back = np.from_dlpack(OrtValue.from_dlpack(source))
        assert_same(back, array)
        assert np.shares_memory(back, array)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float32])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_a_device_value_makes_the_round_trip(device, dtype, shape):
    array = np.ones(shape, dtype)
    back = OrtValue.from_dlpack(OrtValue.ortvalue_from_numpy(array, "cuda")).numpy()
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, shape, array.tobytes())


def test_a_copy_is_made_only_on_request(device):
    value = OrtValue.ortvalue_from_numpy(np.float32([1, 2]), "cuda")
    assert_same(np.from_dlpack(value, device="cpu"), np.float32([1, 2]))
    copy = OrtValue.from_dlpack(value.__dlpack__(copy=True))
    assert (copy.device_name(), copy.numpy().tolist()) == ("cuda", [1, 2])
    assert copy.data_ptr() != value.data_ptr()
    with pytest.raises(BufferError, match="cannot be shared"):
        value.__dlpack__(dl_device=(1, 0), copy=False)


def test_a_host_tensor_is_a_feed(device):
    for session in (on_cpu(WHOLE), on_device(WHOLE, device)):
        given = {name: HostTensor(array) for name, array in feeds().items()}
        assert_same(session.run(None, given), reference(WHOLE).run(None, feeds()))


def test_what_dlpack_cannot_carry():
    with pytest.raises(InputError, match="has __dlpack__"):
        OrtValue.from_dlpack([1, 2])
    with pytest.raises(BufferError, match="packs int4"):
        OrtValue.ortvalue_from_numpy(np.ones(2, ml_dtypes.int4)).__dlpack__()
    capsule = np.ones(2).__dlpack__()
    np.from_dlpack(type("Tensor", (), {"__dlpack__": lambda *_, **__: capsule})())
    with pytest.raises(InputError, match="used already"):
        OrtValue.from_dlpack(capsule)
    assert not hasattr(OrtValue.ortvalue_from_numpy(np.ones(2)), "__cuda_array_interface__")
