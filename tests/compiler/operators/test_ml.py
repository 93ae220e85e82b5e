"""The arithmetic operators of ai.onnx.ml."""

import numpy as np
import pytest
from onnx import numpy_helper

import rocm_ep
from tests.support.operators import Builder, gpu_session, known, noise
from tests.support.small_models import CPU, assert_runs_as_reference, on_device

pytestmark = pytest.mark.host_code
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
KERNELS = ("LINEAR", "POLY", "RBF", "SIGMOID")


def builder(version=3):
    model = Builder()
    model.opsets["ai.onnx.ml"] = version
    return model, lambda op_type, *inputs, **attributes: model.node(op_type, *inputs, domain="ai.onnx.ml", **attributes)


def floats(count, seed=0):
    return noise(count, seed=seed).tolist()


@pytest.mark.ci
def test_scaling_and_normalising(device):
    model, ml = builder()
    x = model.input(np.float32([[1, -2, 3], [0, 0, 0], [-4, -1, -2], [0.5, 0, -7]]), free=True)
    inputs = x, model.input(noise(3, dtype=np.float64)), model.input(noise(2, 3, dtype=np.int64))
    outputs = [ml("Scaler", v, offset=floats(3), scale=floats(3, 1)) for v in (*inputs, model.input(noise(2, 3, 2)))]
    outputs += [ml("Scaler", x, offset=[1.5], scale=[2.0]), ml("Binarizer", x), ml("Binarizer", x, threshold=0.5)]
    outputs += [ml("Normalizer", v, norm=norm) for v in inputs for norm in ("MAX", "L1", "L2")]
    model.check(device, *outputs)


def test_filling_in_and_rearranging(device):
    model, ml = builder()
    x = model.input(np.float32([[1, np.nan, 3], [np.nan, 1, 0]]), free=True)
    whole, picks = model.input(np.array([[0, 2**60 + 1], [2**60, 0]])), model.input(np.array([[2, 0], [0, 1]]))
    outputs = (
        ml("Imputer", x, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan),
        ml("Imputer", x, imputed_value_floats=[7.0, 8.0], replaced_value_float=1.0),
        ml("Imputer", whole, imputed_value_int64s=[2**61 + 1, 5], replaced_value_int64=2**60),
        ml("ArrayFeatureExtractor", x, picks),
        ml("ArrayFeatureExtractor", model.input(noise(4, dtype=np.int32)), picks),
        ml("ArrayFeatureExtractor", model.input(noise(2, 2, 3)), [1]),
        ml("FeatureVectorizer", x, model.Neg(x), model.input(noise(2, 2, 2)), inputdimensions=[2, 5, 4]),
        ml("FeatureVectorizer", model.input(noise(3, dtype=np.int64)), inputdimensions=[3]),
    )
    session = model.check(device, *outputs)
    with pytest.raises(rocm_ep.Error, match=r"ArrayFeatureExtractor.*out of range"):
        session.run(None, model.feeds | {picks: np.array([[2, 0], [0, -1]])})


@pytest.mark.ci
@pytest.mark.parametrize("version", [2, 4])
def test_encoders(device, version):
    model, ml = builder(version)
    whole = model.input(np.array([[5, -3, 2**60 + 1], [2**60, 99, 0]]), free=True)
    real = model.input(np.float32([1.5, np.nan, -0.0, 5.9, -np.inf, 8]))
    keys = [99, 5, 2**60, -3, 5]
    outputs = [
        ml("OneHotEncoder", whole, cats_int64s=keys),
        ml("OneHotEncoder", model.input(np.float32([5.9, -3.2, 1])), cats_int64s=keys),
        ml("LabelEncoder", whole, keys_int64s=keys, values_floats=floats(5)),
        ml("LabelEncoder", whole, keys_int64s=keys[:1], values_int64s=[2**62 + 1], default_int64=7),
        ml("LabelEncoder", real, keys_floats=[8.0, np.nan, 0.0, 1.5], values_int64s=[1, 2, 3, 4]),
        ml("LabelEncoder", real, keys_floats=[8.0, 0.0], values_floats=[1.0, 2.0], default_float=0.5),
    ]
    if version == 4:
        arrays = {"keys_tensor": keys, "values_tensor": noise(5, dtype=np.float64), "default_tensor": [0.25]}
        outputs.append(
            ml("LabelEncoder", whole, **{k: numpy_helper.from_array(np.array(v)) for k, v in arrays.items()})
        )
    model.check(device, *outputs)


def test_an_unknown_category_may_be_an_error(device):
    model, ml = builder()
    x = model.input(np.array([4, 2]))
    session = model.check(device, ml("OneHotEncoder", x, cats_int64s=[2, 4], zeros=0))
    with pytest.raises(rocm_ep.Error, match="a category is unknown"):
        session.run(None, {x: np.array([4, 3])})


@pytest.mark.ci
def test_linear_models(device):
    model, ml = builder()
    x, outputs = model.input(noise(6, 4), free=[0]), []
    for transform in TRANSFORMS:
        for count, labels in ((3, [7, -1, 4]), (1, [3, 9])):
            weights = {"coefficients": floats(4 * count), "intercepts": floats(count, 1), "post_transform": transform}
            outputs += ml("LinearClassifier", x, outputs=2, classlabels_ints=labels, **weights)
            outputs.append(ml("LinearRegressor", x, targets=count, **weights))
    with_zeros = [*floats(4), 0.0, 0.0, 0.0, 0.0, *floats(4, 1)]
    outputs.append(ml("LinearRegressor", x, targets=3, coefficients=with_zeros, post_transform="SOFTMAX_ZERO"))
    chances = model.input(np.float32([0.1, 0.8]))
    outputs.append(ml("LinearRegressor", chances, targets=2, coefficients=[1.0, 0, 0, 1.0], post_transform="PROBIT"))
    model.check(device, *outputs, also=[[noise(1, 4), np.float32([0.95, 0.3])]])


def test_types_that_the_cpu_provider_lacks(device):
    model, ml = builder()
    x = model.input(np.array([[1, -2], [3, 0]], np.int32))
    outputs = ml("Binarizer", x, threshold=-0.5), ml("LinearRegressor", x, coefficients=[0.5, 2.0])
    model.check(device, *outputs, reference=known(np.int32([[1, 0], [1, 1]]), np.float32([[-3.5], [1.5]])))


@pytest.mark.ci
def test_support_vector_regression(device):
    model, ml = builder()
    x = model.input(noise(7, 3), free=[0])
    trained = {"n_supports": 5, "support_vectors": floats(15), "coefficients": floats(5, 1), "rho": [0.3]}
    outputs = [ml("SVMRegressor", x, kernel_type=kind, kernel_params=[0.4, 0.2, 3.0], **trained) for kind in KERNELS]
    plain = {"kernel_params": [0.0] * 3, "post_transform": "LOGISTIC"}
    outputs.append(ml("SVMRegressor", x, one_class=1, **plain, **trained))
    outputs.append(ml("SVMRegressor", x, coefficients=floats(3), rho=[1.0], n_supports=0, **plain))
    model.check(device, *outputs)


@pytest.mark.ci
@pytest.mark.parametrize("counts", [[2, 3], [3, 1, 2, 2]], ids=["binary", "four classes"])
def test_support_vector_classification(device, counts):
    model, ml = builder()
    x, classes = model.input(noise(9, 3), free=[0]), len(counts)
    pairs, labels = classes * (classes - 1) // 2, [5, 3, 8, -2][:classes]
    trained = {
        "vectors_per_class": counts,
        "support_vectors": floats(3 * sum(counts)),
        "coefficients": floats((classes - 1) * sum(counts), 1),
        "rho": [value / 4 for value in floats(pairs, 2)],
        "kernel_type": "RBF",
        "kernel_params": [0.4, 0.0, 3.0],
    }
    forms = (
        trained,
        trained | {"post_transform": "LOGISTIC"},
        trained | {"prob_a": floats(pairs, 3), "prob_b": floats(pairs, 4)},
        {"coefficients": floats(3 * classes), "rho": [-0.2], "kernel_params": [0.0] * 3, "post_transform": "SOFTMAX"},
    )
    outputs = [name for form in forms for name in ml("SVMClassifier", x, outputs=2, classlabels_ints=labels, **form)]
    model.check(device, *outputs, also=[[noise(1, 3)]])


def test_the_wrong_number_of_features_is_named(device):
    model, ml = builder()
    x = model.input(noise(2, 3), free=True)
    session = gpu_session(model.proto(ml("LinearRegressor", x, coefficients=floats(4))), device)
    with pytest.raises(rocm_ep.Error, match="the input has 3 features instead of 4"):
        session.run(None, model.feeds)


def test_labels_that_are_strings_fall_back(device):
    model, ml = builder()
    x = ml("Scaler", model.input(noise(5, 2)), offset=[1.0], scale=[2.0])
    weights = {"coefficients": floats(4), "intercepts": floats(2)}
    proto = model.proto(*ml("LinearClassifier", x, outputs=2, classlabels_strings=["no", "yes"], **weights))
    session = on_device(proto, device)
    assert [item.provider for item in session.get_placement()] == [device.provider, CPU]
    assert_runs_as_reference(session, proto, model.feeds)


def test_values_that_are_missing_or_out_of_range(device):
    model, ml = builder(4)
    x = model.input(np.float32([[1, np.inf], [np.nan, -np.inf], [1e30, 0.5], [-np.inf, -np.inf]]))
    weights = {"coefficients": [1.0, 1.0, 1.0, 0.0, 1.0, -1.0], "intercepts": floats(3), "classlabels_ints": [3, 4, 5]}
    doubles = numpy_helper.from_array(np.float64([2]))
    model.check(
        device,
        ml("OneHotEncoder", x, cats_int64s=[0, 1, -1]),
        ml("Normalizer", x),
        ml("LinearClassifier", x, outputs=2, **weights)[0],
        ml("LabelEncoder", model.input(np.int64([1, 5])), keys_int64s=[1], values_tensor=doubles, default_float=3.0),
    )
