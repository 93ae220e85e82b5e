"""The real MIOpen, as far as it goes without a handle, which would need a GPU."""

import ctypes
from ctypes import byref, c_int, c_void_p

import pytest

from rocm_ep._toolchain.libraries import find_beside, find_hiprtc

FLOAT, FLOAT16 = 1, 10  # ONNX's numbers
MIOPEN_HALF, MIOPEN_FLOAT = 0, 1
SUCCESS, BAD_PARAMETER = 0, 3


@pytest.fixture
def miopen(emulated, monkeypatch):
    """It takes the stand-in's place, so the provider must find all of its functions there."""
    path = (hiprtc := find_hiprtc()) and find_beside(hiprtc, "libMIOpen.so")
    if not path:
        pytest.skip("MIOpen is not installed beside hipRTC")
    monkeypatch.setenv("ROCM_EP_DNN_LIBRARY", str(path))
    return ctypes.CDLL(str(path))


def integers(*values):
    return (c_int * len(values))(*values)


@pytest.mark.parametrize("create", ["create_tensor", "create_filter"])
@pytest.mark.parametrize(
    ("channels_last", "dims", "strides"),
    [
        (0, [2, 3, 5, 7], [105, 35, 7, 1]),
        (1, [2, 3, 5, 7], [105, 1, 21, 3]),
        (1, [2, 3, 4, 5, 7], [420, 1, 105, 21, 3]),
    ],
)
def test_it_reads_back_our_tensors(miopen, table, create, channels_last, dims, strides):
    tensor = c_void_p(table("native", table(create, [FLOAT16, channels_last, len(dims), *dims])))
    type_, its_dims, its_strides = c_int(-1), (c_int * len(dims))(), (c_int * len(dims))()
    assert miopen.miopenGetTensorDescriptor(tensor, byref(type_), its_dims, its_strides) == SUCCESS
    assert (type_.value, list(its_dims), list(its_strides)) == (MIOPEN_HALF, dims, strides)


def test_it_takes_our_convolution_for_a_grouped_cross_correlation(miopen, table):
    pads, strides, dilations, groups = [1, 0, 0], [2, 3, 0], [1, 2, 0], 2
    convolution = table("create_convolution", [FLOAT, 2, *pads, *strides, *dilations, groups])
    x, w = table("create_tensor", [FLOAT, 0, 4, 2, 6, 9, 20]), table("create_filter", [FLOAT, 0, 4, 8, 3, 3, 2])
    descriptors, rank, dims = (c_void_p(table("native", made)) for made in (convolution, x, w)), c_int(), (c_int * 4)()
    assert miopen.miopenGetConvolutionNdForwardOutputDim(*descriptors, byref(rank), dims) == SUCCESS
    assert list(dims) == [2, 8, 5, 6]


def create(library, kind):
    made = c_void_p()
    assert getattr(library, f"miopenCreate{kind}Descriptor")(byref(made)) == SUCCESS
    return made


def set_tensor(library, dims, strides):
    tensor = create(library, "Tensor")
    return library.miopenSetTensorDescriptor(tensor, MIOPEN_FLOAT, len(dims), integers(*dims), integers(*strides))


def set_convolution(library, pads, strides, dilations):
    geometry = (integers(*values) for values in (pads, strides, dilations))
    return library.miopenInitConvolutionNdDescriptor(create(library, "Convolution"), len(pads), *geometry, 0)


def set_rnn(library, cell, bias, type_):
    rnn, dropout = create(library, "RNN"), create(library, "Dropout")
    return library.miopenSetRNNDescriptor_V2(rnn, 32, 2, dropout, 0, 1, cell, bias, 0, type_)


@pytest.mark.parametrize(
    ("call", "arguments", "status"),
    [
        (set_tensor, ([1, 2, 3, 4], [24, 12, 4, 1]), SUCCESS),
        (set_tensor, ([1, 0, 3, 4], [24, 12, 4, 1]), BAD_PARAMETER),
        (set_tensor, ([1, 2, 3, 4], [24, 0, 4, 1]), BAD_PARAMETER),
        (set_convolution, ([0, 1], [1, 2], [2, 1]), SUCCESS),
        (set_convolution, ([-1, 1], [1, 2], [2, 1]), BAD_PARAMETER),
        (set_convolution, ([0, 1], [0, 2], [2, 1]), BAD_PARAMETER),
        (set_convolution, ([0, 1], [1, 2], [2, 0]), BAD_PARAMETER),
        (set_rnn, (2, 1, MIOPEN_FLOAT), SUCCESS),
        (set_rnn, (4, 1, MIOPEN_FLOAT), BAD_PARAMETER),
        (set_rnn, (2, 2, MIOPEN_FLOAT), BAD_PARAMETER),  # cuDNN's value for two biases
        (set_rnn, (2, 1, 6), BAD_PARAMETER),  # float64
    ],
)
def test_the_stand_in_answers_as_it_does(miopen, stand_in, call, arguments, status):
    assert [call(library, *arguments) for library in (miopen, ctypes.CDLL(str(stand_in)))] == [status, status]
