"""Constants that must reach a kernel bit for bit, and ties, NaN, infinity and signed zero."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.operators import Builder, gpu_session, known, noise

NAN, INF = np.nan, np.inf
every_float = pytest.mark.parametrize(
    "dtype", [np.float32, *(pytest.param(t, marks=pytest.mark.full) for t in (np.float16, ml_dtypes.bfloat16, float))]
)


def assert_identical(model, device, cases):
    for (name, expected), actual in zip(
        cases.items(), gpu_session(model.proto(*cases), device).run(None, model.feeds), strict=True
    ):
        assert actual.dtype == expected.dtype, name
        if actual.dtype.kind not in "iu":
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]), name)
        np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.host_code
def test_constants_keep_every_bit(device):
    model = Builder()
    cases = {model.Round(model.Mul(model.input(np.float32(0.5)), 1 / 0.00787402)): np.float32(63)}
    constants = [
        *np.float32([1 + 2**-23, 1e-45, 3.4028235e38, -0.0, -INF, NAN, -7.5]),
        *np.float64([0.1, 1 + 2**-52, 5e-324, 1e300]),
        np.float16(0.1),
        *np.int64([-(2**63), 2**53 + 1, -8]),
        np.uint64(2**64 - 1),
        np.int32(-(2**31)),
        np.uint8(200),
        np.int8(-128),
    ]
    for constant in constants:
        cases[model.Mul(model.input(np.ones((), constant.dtype)), np.asarray(constant))] = constant
    assert_identical(model, device, cases)


@every_float
@pytest.mark.parametrize("is_constant", [False, True], ids=["computed", "folded"])
@pytest.mark.host_code
def test_rounding_and_signs(device, dtype, is_constant):
    model, x = Builder(22), np.array([-3.5, -2.5, -0.5, -0.0, 0, 0.5, 1.5, INF, -INF, NAN], dtype)
    name = x if is_constant else model.input(x)
    one, zero, minus_one = (np.array(value, dtype) for value in (1, 0, -1))
    with np.errstate(all="ignore"):
        cases = {
            model.Round(name): np.array([-4, -2, -0.0, -0.0, 0, 0, 2, INF, -INF, NAN], dtype),
            model.Ceil(name): np.ceil(x),
            model.Floor(name): np.floor(x),
            model.Neg(name): -x,
            model.Abs(name): abs(x),
            model.Add(name, zero): x + zero,
            model.Div(one, model.Floor(model.Abs(model.Neg(name)))): one / np.floor(abs(x)),
            model.Mod(name, one, fmod=1): np.fmod(x, one),
            **{model.Max(*pair): np.maximum(x, one) for pair in ((name, one), (one, name))},
            **{model.Min(*pair): np.minimum(x, one) for pair in ((name, one), (one, name))},
            model.Clip(name, minus_one, one): np.minimum(np.maximum(x, minus_one), one),
            model.GreaterOrEqual(name, one): x >= one,
            model.LessOrEqual(name, one): x <= one,
            model.Equal(name, name): ~np.isnan(x),
        }
    assert_identical(model, device, {name: y if y.dtype == bool else y.astype(dtype) for name, y in cases.items()})


@every_float
def test_extremes_of_rows_that_are_infinite_or_undefined(device, dtype):
    model, x = Builder(22), np.full((4, 300), -INF, dtype)
    x[1], x[2, 299], x[3, 70] = INF, NAN, -1
    name, columns = model.input(x), model.input(np.ascontiguousarray(x.T))
    cases = {
        model.ArgMax(name, axis=1, keepdims=0): [0, 0, 299, 70],
        model.ArgMin(columns, keepdims=0, select_last_index=1): [299] * 4,
        model.ReduceMax(name, [1], keepdims=0): np.array([-INF, INF, NAN, -1], dtype),
        model.ReduceMin(columns, [0], keepdims=0): np.array([-INF, INF, NAN, -INF], dtype),
        model.ReduceLogSumExp(name, [1], keepdims=0): np.array([-INF, INF, NAN, -1], dtype),
        model.Gather(model.Softmax(name), 70, axis=1): np.array([NAN, NAN, NAN, 1], dtype),
    }
    model.check(device, *cases, reference=known(*cases.values()))


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=pytest.mark.full)])
def test_nan_passes_through_a_product_and_stays_in_its_row(device, dtype):
    model, x, weights = Builder(), noise(20, 7, dtype=dtype), noise(7, 9, dtype=dtype)
    x[3, 0] = NAN
    y = model.Relu(model.Gemm(model.input(x), weights))
    model.check(device, y, reference=known(np.maximum(np.float32(x) @ np.float32(weights), 0).astype(dtype)))


@pytest.mark.parametrize("dtype", [np.int8, *(pytest.param(t, marks=pytest.mark.full) for t in (np.int32, np.int64))])
def test_the_ends_of_an_integer_type(device, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    model, rows = Builder(), np.array([[low] * 70, [high - 1] * 69 + [high]], dtype)
    x, a, b = map(model.input, (rows, np.array([low, -7, 7, high], dtype), np.array([-1, 2, -2, 1], dtype)))
    cases = {
        model.ArgMax(x, axis=1, keepdims=0): np.array([0, 69]),
        model.ReduceMax(x, [1], keepdims=0): rows.max(1),
        model.Div(a, b): np.array([low, -3, -3, high], dtype),
        model.Mod(a, b): np.array([0, 1, -1, 0], dtype),
        model.Less(model.Add(a, b), a): np.array([False, False, True, True]),
    }
    model.check(device, *cases, reference=known(*cases.values()))
