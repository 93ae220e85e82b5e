import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.operators import Builder, assert_close, gpu_session, known, onnx_reference

FLOAT8S = [getattr(ml_dtypes, f"float8_{name}") for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
SMALL_FLOATS = [*FLOAT8S, ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn, ml_dtypes.float4_e2m1fn]
SMALL_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
E8M0 = ml_dtypes.float8_e8m0fnu


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(dtype):
    info = ml_dtypes.iinfo if dtype in SMALL_INTEGERS else ml_dtypes.finfo
    return np.arange(1 << info(dtype).bits).astype(np.uint8).view(dtype)


def check_casts(device, cases):
    """Each is an array, Cast's attributes and the result. The array is fed, and is also a constant that folds."""
    model = Builder(28)
    fed = {id(array): array for array, _, _ in cases}
    names = {key: model.input(array) for key, array in fed.items()}
    outputs = [
        model.Cast(x, to=code(expected.dtype), **attributes)
        for array, attributes, expected in cases
        for x in (names[id(array)], array)
    ]
    results = gpu_session(model.proto(*outputs), device).run(None, model.feeds)
    for position, actual in enumerate(results):
        array, attributes, expected = cases[position // 2]
        name = f"{array.dtype} to {expected.dtype} {attributes}"
        assert actual.dtype == expected.dtype, name
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_array_equal(actual, expected, name)
        np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]), name)


def test_every_code_widens(device):
    arrays = map(every_value, (*SMALL_FLOATS, E8M0, *SMALL_INTEGERS))
    check_casts(device, [(array, {}, array.astype(np.float32)) for array in arrays])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_halves_and_their_neighbours_round(device):
    halves = np.arange(0, 1 << 16, 32).astype(np.uint16).view(np.float16).astype(np.float32)
    x = np.concatenate([halves, np.nextafter(halves, np.inf), np.nextafter(halves, -np.inf), np.float32([1e30, 7e4])])
    cases = [(x, {"saturate": 0}, x.astype(dtype)) for dtype in SMALL_FLOATS]
    check_casts(device, cases + [(x, {}, numpy_helper.saturate_cast(x, dtype)) for dtype in FLOAT8S])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_small_integers_wrap(device):
    whole, real = np.arange(-20, 20), np.float32([-9, -8, 7, 8, 100, np.nan, np.inf])
    cases = [(whole, {}, whole.astype(dtype)) for dtype in SMALL_INTEGERS]
    nibbles = every_value(ml_dtypes.int4)
    cases.append((nibbles, {}, nibbles.astype(np.int8).astype(ml_dtypes.uint2)))
    check_casts(device, [*cases, (real, {}, np.int8([0, -8, 7, 0, 0, 0, 0]).astype(ml_dtypes.int4))])


def test_floats_round_to_small_integers(device):
    model, outputs = Builder(25), []
    for dtype in SMALL_INTEGERS:
        ends = ml_dtypes.iinfo(dtype)
        x = np.append(np.arange(ends.min - 0.25, ends.max + 0.5, 0.25), 0.5 - 2.0**-25)
        for source in (model.input(x.astype(np.float32)), model.input(x.astype(np.float16)), x):
            outputs.append(model.Cast(model.Cast(source, to=code(dtype)), to=TensorProto.INT32))
    model.check(device, *outputs)


def test_float8s_show_nan_and_infinity(device):
    model, arrays = Builder(20), [every_value(dtype) for dtype in FLOAT8S]
    outputs = [model.node(op_type, name) for name in map(model.input, arrays) for op_type in ("IsNaN", "IsInf")]
    expected = [test(array.astype(np.float32)) for array in arrays for test in (np.isnan, np.isinf)]
    model.check(device, *outputs, reference=known(*expected))


def test_powers_of_two(device):
    x = np.outer(2.0 ** np.array([-127, -126, -1, 0, 126]), [1, 1.0001, 1.4999, 1.5, 1.9999]).astype(np.float32)
    cases = [(x, {"round_mode": m}, numpy_helper.to_float8e8m0(x, round_mode=m)) for m in ("up", "down", "nearest")]
    # The table in Cast's specification, from which onnx's own function departs.
    special = np.float32([0, 2.0**-130, 3e38, np.inf, np.nan])
    cases.append((special, {}, np.uint8([0, 0, 254, 254, 255]).view(E8M0)))
    cases.append((special, {"saturate": 0, "round_mode": "nearest"}, np.uint8([255] * 5).view(E8M0)))
    check_casts(device, cases)


def test_doubles_are_rounded_once(device):
    x = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-11, -1e-300, 1e300])
    with np.errstate(over="ignore"):
        check_casts(device, [(x, {}, x.astype(np.float16))])


def test_bit_casts_keep_every_pattern(device):
    octets, words = np.arange(256).astype(np.uint8), np.arange(1 << 16).astype(np.uint16)
    pairs = [(octets, dtype) for dtype in (*FLOAT8S, E8M0)] + [(words, ml_dtypes.bfloat16)]
    pairs += [(every_value(ml_dtypes.float4_e2m1fn), ml_dtypes.int4), (np.float64([-0.0, np.pi]), np.int64)]
    model = Builder(26)
    outputs = [model.BitCast(model.input(array), to=code(dtype)) for array, dtype in pairs]
    for (array, dtype), actual in zip(
        pairs, gpu_session(model.proto(*outputs), device).run(None, model.feeds), strict=True
    ):
        assert (actual.dtype, actual.tobytes()) == (dtype, array.tobytes())


def test_small_types_pass_through_data_movement(device):
    model = Builder(25)
    arrays = [every_value(dtype).reshape(2, -1) for dtype in (ml_dtypes.int4, ml_dtypes.float8_e5m2fnuz)]
    outputs = [model.Reshape(model.Transpose(model.input(array, free=True)), [-1]) for array in arrays]
    for array, actual in zip(arrays, gpu_session(model.proto(*outputs), device).run(None, model.feeds), strict=True):
        assert_close(actual, array.T.reshape(-1))


def test_a_cast_rounds_even_inside_a_kernel(device):
    model = Builder(25)
    x = model.input(np.linspace(-500, 500, 64, dtype=np.float32))
    y = model.Cast(model.Cast(x, to=TensorProto.FLOAT8E4M3FN), to=TensorProto.FLOAT)
    assert model.check(device, model.Sub(y, x), reference=onnx_reference).get_stats()["launches"] == 1
