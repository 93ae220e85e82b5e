import numpy as np
import pytest

from rocm_ep._compiler.simplify import simplify
from rocm_ep._graph.load import load_model
from tests.support.operators import Builder, in_float32, noise


def upsampled_and_convolved(model, scales, kernel, resize=None, dtype=np.float32, size=1.0, **attributes):
    x = model.input(noise(2, 8, *(5, 6, 3)[: len(kernel)], dtype=dtype), free=[2])
    large = model.Resize(x, None, np.array([1, 1, *scales], np.float32), **resize or {})
    weights = noise(5, 8 // attributes.get("group", 1), *kernel, dtype=dtype).clip(-1, 1) * dtype(size)
    return model.Conv(large, weights, noise(5, dtype=dtype), **attributes)


def operators(model, y):
    return [node.op_type for node in simplify(load_model(model.proto(y).SerializeToString()).graph).nodes]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_repeated_pixels_fold_into_the_filter(device, dtype):
    model, floor = Builder(), {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    outputs = [
        upsampled_and_convolved(model, (2, 2), (3, 3), floor, dtype, pads=[1] * 4),
        upsampled_and_convolved(model, (3, 2), (5, 3), None, dtype, pads=[0, 2, 3, 1]),
        upsampled_and_convolved(model, (4,), (9,), None, dtype),
        upsampled_and_convolved(model, (2, 2, 1), (3, 3, 2), None, dtype, pads=[1] * 6),
    ]
    assert [operators(model, y) for y in outputs] == [["ConvTranspose"]] * len(outputs)
    model.check(device, *outputs, reference=in_float32, use_tf32=0)


@pytest.mark.parametrize(
    "change",
    [
        {"scales": (2, 1.5)},
        {"scales": (1, 2)},
        {"kernel": (1, 1)},
        {"resize": {"mode": "linear"}},
        {"resize": {"nearest_mode": "floor"}},
        {"resize": {"coordinate_transformation_mode": "align_corners"}},
        {"strides": [2, 2]},
        {"dilations": [2, 2]},
        {"pads": [3] * 4},
        {"auto_pad": "SAME_UPPER"},
        {"dtype": np.float16, "size": 4e4},
    ],
    ids=str,
)
def test_anything_else_stays(change):
    model = Builder()
    y = upsampled_and_convolved(model, **{"scales": (2, 2), "kernel": (3, 3), **change})
    assert operators(model, y) == ["Resize", "Conv"]
