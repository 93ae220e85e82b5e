"""Resize and Upsample."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.operators import Builder, in_float32, known, noise, onnx_reference
from tests.support.stages import draft

pytestmark = pytest.mark.host_code
full = pytest.mark.full
TRANSFORMATIONS = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def image(height, width):
    return noise(1, 2, height, width)


def scales(*spatial):
    return np.float32([1, 1, *spatial])


@pytest.mark.parametrize(
    "method",
    [
        {"mode": "linear"},
        pytest.param({"mode": "cubic"}, marks=full),
        pytest.param({"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5}, marks=full),
        *(pytest.param({"nearest_mode": name}, marks=[] if name == "floor" else full) for name in ROUNDINGS),
    ],
    ids=lambda method: "-".join(map(str, method.values())),
)
def test_every_transformation_to_sizes_that_arrive_as_an_input(device, method):
    model = Builder()
    x, sizes = model.input(image(5, 7), free=[2, 3]), model.input([10, 3])
    outputs = [
        model.Resize(x, None, None, sizes, axes=[2, 3], coordinate_transformation_mode=name, **method)
        for name in TRANSFORMATIONS
    ]
    also = [[image(4, 1), np.array([1, 4])], [image(8, 3), np.array([2, 12])], [image(3, 9), np.array([3, 4])]]
    model.check(device, *outputs, also=also)


@pytest.mark.parametrize("mode", ["nearest", pytest.param("linear", marks=full)])
@pytest.mark.parametrize("transformation", ["asymmetric", pytest.param("half_pixel", marks=full)])
def test_scales_mean_the_same_as_constants_and_as_inputs(device, mode, transformation):
    model, factors = Builder(), [scales(0.6, 1.2), scales(0.7, 3), scales(1 / 3, 2.5)]
    x, given = model.input(image(10, 15), free=[2, 3]), model.input(factors[0])
    attributes = {"mode": mode, "nearest_mode": "floor", "coordinate_transformation_mode": transformation}
    outputs = [model.Resize(x, None, chosen, **attributes) for chosen in (given, *factors)]
    model.check(device, *outputs, also=[[image(21, 6), chosen] for chosen in factors])


@full
def test_antialiasing_cropping_and_aspect_ratios(device):
    model = Builder()
    x, sizes = model.input(image(13, 9)), [5, 12]
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0, "axes": [2, 3]}
    outputs = [
        *(model.Resize(x, None, None, [1, 2, *sizes], mode=mode, antialias=1) for mode in ("linear", "cubic")),
        model.Resize(x, None, model.input(scales(0.3, 0.75)), mode="linear", antialias=1),
        *(
            model.Resize(x, np.float32([-0.2, 0.13, 0.93, 1.3]), None, sizes, mode=m, **crop)
            for m in ("nearest", "linear")
        ),
        *(
            model.Resize(x, None, None, sizes, axes=[3, 2], mode="linear", keep_aspect_ratio_policy=policy)
            for policy in ("not_larger", "not_smaller")
        ),
    ]
    model.check(device, *outputs, reference=onnx_reference)


@full
def test_volumes_and_channels_last(device):
    model = Builder()
    volume = model.Resize(model.input(noise(1, 2, 3, 4, 5)), None, scales(2, 0.5, 1.4), mode="linear")
    pixels = model.Resize(model.input(noise(0, 4, 5, 3), free=[0]), None, np.float32([1, 1.5, 2, 1]), mode="linear")
    model.check(device, volume, pixels, also=[[noise(1, 2, 3, 4, 5), noise(2, 4, 5, 3)]])


@pytest.mark.parametrize("opset", [7, 9, 10])
def test_old_versions(device, opset):
    model, factors = Builder(opset), scales(1.5 if opset < 10 else 0.6, 2)
    x = model.input(image(5, 3))
    inputs, attributes = ((), {"scales": factors.tolist()}) if opset == 7 else ((factors,), {})
    op_type = "Resize" if opset == 10 else "Upsample"
    model.check(device, *(model.node(op_type, x, *inputs, mode=mode, **attributes) for mode in ("nearest", "linear")))


@pytest.mark.parametrize("dtype", [np.float16, pytest.param(ml_dtypes.bfloat16, marks=full)])
def test_coordinates_are_not_short_floats(device, dtype):
    model = Builder()
    y = model.Resize(model.input(image(1, 3000).astype(dtype)), None, scales(1, 2), mode="linear")
    model.check(device, y, reference=in_float32)


def test_integers_are_copied_exactly_or_saturate(device):
    model, large, edge = Builder(), np.array([2**62 + 1, -3]), np.uint8([0, 0, 255, 255])
    outputs = (
        model.Resize(model.input(large), None, None, [4]),
        model.Resize(model.input(edge), None, None, [8], mode="cubic"),
    )
    model.check(device, *outputs, reference=known(large.repeat(2), np.uint8([0, 0, 0, 58, 197, 255, 255, 255])))


@pytest.mark.host_code
def test_linear_interpolation_truncates_integers(device):
    model = Builder()
    images = [model.input(7 * noise(1, 2, 3, 4, dtype=dtype)) for dtype in (np.uint8, np.int8, np.int32)]
    model.check(device, *(model.Resize(x, None, np.float32([1, 1, 2, 4]), mode="linear") for x in images))


@pytest.mark.host_code
def test_truncation_leaves_a_flat_image_as_it_is(device):
    model, levels = Builder(), np.arange(256, dtype=np.uint8).reshape(1, -1, 1, 1)
    y = model.Resize(model.input(np.tile(levels, (3, 3))), None, None, [1, 256, 7, 11], mode="linear")
    model.check(device, y, reference=known(np.tile(levels, (7, 11))))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transformation", ["half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel"])
def test_coordinates_need_no_float64(mode, transformation):
    """A Radeon runs it at a sixteenth of float32's rate, or less."""
    model = Builder()
    x, settings = model.input(noise(1, 3, 9, 7), free=[2, 3]), {"coordinate_transformation_mode": transformation}
    scaled = model.Resize(x, None, np.array([1, 1, 0.5, 1.75], np.float32), mode=mode, **settings)
    sized = model.Resize(x, None, None, [1, 3, 20, 11], mode=mode, **settings)
    assert [source.symbol for source in draft(model.proto(scaled, sized)).sources if "double" in source.body] == []


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_kernel_that_reads_the_image_has_no_float64_whatever_the_scales(mode):
    model = Builder()
    x, scales = model.input(noise(1, 3, 90, 70, dtype=np.float16), free=[2]), np.array([1, 1, 0.6, 1.3], np.float32)
    outputs = (model.Resize(x, None, given, mode=mode) for given in (scales, model.input(scales)))
    of_images = [source.body for source in draft(model.proto(*outputs)).sources if "const f16*" in source.body]
    assert of_images
    assert not any("double" in body for body in of_images)
