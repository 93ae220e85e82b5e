"""The executor's tests read what encode_plan writes. These cover what a run cannot show."""

import numpy as np
import onnx

from rocm_ep._plan.element_types import DTYPES, ELEMENT_TYPES
from rocm_ep._plan.encoding import encode_plan
from tests.support.plans import KERNELS, doublings, make_plan


def test_a_module_is_stored_once_and_only_if_it_is_used():
    images = [b"shared image"] * len(KERNELS) + [b"unused image"]
    blob = encode_plan(make_plan("gfx942", images, doublings(1)))
    assert (blob.count(b"shared image"), blob.count(b"unused image")) == (1, 0)


def test_constants_lie_at_the_end_dense_and_aligned():
    constants = [np.arange(6, dtype=np.int16).reshape(2, 3).T, np.array(7, np.uint8)]
    blob = encode_plan(make_plan("gfx942", [b"image"] * len(KERNELS), doublings(1), constants=constants))
    assert len(blob) % 256 == 0
    assert blob[-512:] == b"".join(constant.tobytes().ljust(256, b"\0") for constant in constants)


def test_element_types_have_onnxs_numbers():
    for number in {*range(1, 27)} - {onnx.TensorProto.STRING}:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(number)
        assert (DTYPES[number], ELEMENT_TYPES[dtype]) == (dtype, number)
