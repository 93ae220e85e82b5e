"""Activations over their whole range, against their definitions in float64."""

import math

import ml_dtypes
import numpy as np
import pytest

from tests.support.operators import TOLERANCES, Builder, cpu_provider, gpu_session, known

pytestmark = pytest.mark.host_code
DEFINITIONS = [
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("Sigmoid", {}, lambda x: 1 / (1 + np.exp(-x))),
    ("Tanh", {}, np.tanh),
    ("HardSigmoid", {"alpha": 0.25, "beta": 0.75}, lambda x: np.clip(x / 4 + 0.75, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("LeakyRelu", {"alpha": 1.5}, lambda x: np.where(x < 0, 1.5 * x, x)),
    ("Elu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
    ("Selu", {"alpha": 2.0, "gamma": 0.5}, lambda x: np.where(x < 0, np.expm1(x), x / 2)),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Softsign", {}, lambda x: x / (1 + abs(x))),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Swish", {"alpha": 0.5}, lambda x: x / (1 + np.exp(-x / 2))),
    ("Gelu", {}, lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))),
    ("Gelu", {"approximate": "tanh"}, lambda x: x / 2 * (1 + np.tanh((x + 0.044715 * x**3) * math.sqrt(2 / math.pi)))),
]


@pytest.mark.parametrize(
    "dtype", [np.float32, *(pytest.param(t, marks=pytest.mark.full) for t in (np.float16, ml_dtypes.bfloat16, float))]
)
def test_large_small_and_undefined_inputs(device, dtype):
    sizes = np.array([0, 1e-4, 0.3, 1, 2.9, 11, 90, 800, 30000])
    x, model = np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype), Builder(24)
    name = model.input(x)
    outputs = [model.node(op_type, name, **attributes) for op_type, attributes, _ in DEFINITIONS]
    results, tolerance = gpu_session(model.proto(*outputs), device).run(None, model.feeds), TOLERANCES[x.dtype.name]
    for (op_type, _, definition), actual in zip(DEFINITIONS, results, strict=True):
        with np.errstate(all="ignore"):
            expected = definition(x.astype(np.float64))
        assert actual.dtype == x.dtype
        np.testing.assert_allclose(actual.astype(np.float64), expected, tolerance, tolerance / 100, err_msg=op_type)


def test_integers_never_pass_through_floats(device):
    model, x = Builder(), np.array([2**62 + 1, -(2**60) - 1, 0, -3])
    name = model.input(x)
    outputs = model.Relu(name), model.PRelu(name, [3]), model.Clip(name, -(2**60), 2**62), model.Clip(name, 5, 2)
    expected = [np.maximum(x, 0), np.where(x < 0, 3 * x, x), x.clip(-(2**60), 2**62), np.full(4, 2)]
    model.check(device, *outputs, model.Shrink(name, bias=2.0), reference=known(*expected, x - 2 * np.sign(x)))


def test_a_missing_limit_of_clip_is_the_largest_finite_value(device):
    model, outputs = Builder(), []
    for dtype in (np.float16, np.float32, np.float64):
        x, limit = model.input(np.array([-np.inf, -2, np.nan, 2, np.inf], dtype)), np.array(1, dtype)
        outputs += model.Clip(x), model.Clip(x, limit), model.Clip(x, None, limit)
    proto = model.proto(*outputs)
    results = gpu_session(proto, device).run(None, model.feeds)
    for actual, expected in zip(results, cpu_provider(proto)(model.feeds), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
