import numpy as np
import pytest

from tests.support.operators import Builder, gpu_session, noise
from tests.support.stages import draft


def uses_winograd(model, y, target="gfx1100", **options):
    used = {"winograd" in loop for loop in draft(model.proto(y), target, **options).main_loops if "-s" in loop}
    assert len(used) == 1, "a GEMM with both forms would keep its weights twice"
    return used.pop()


def convolution(model, size, kernel, channels=16, filters=24, dtype=np.float32, free=(), **attributes):
    x = model.input(noise(1, channels, *size, dtype=dtype), free=free)
    return model.Conv(x, noise(filters, channels // attributes.get("group", 1), *kernel, dtype=dtype), **attributes)


def test_any_axes_dilation_padding_and_length_of_filter(every_device):
    model = Builder()
    outputs = [
        convolution(model, (14, 14), (3, 3), pads=[1] * 4),
        convolution(model, (9, 23), (3, 3), channels=20, filters=27, pads=[0, 2, 1, 0]),
        convolution(model, (20, 24), (3, 3), dilations=[2, 3], strides=[2, 1], pads=[2, 3] * 2),
        convolution(model, (203,), (7,), dilations=[5], pads=[15, 15]),
        convolution(model, (170,), (11,), filters=64),
        convolution(model, (3, 8, 8), (2, 3, 3), channels=8, pads=[1] * 6),
        convolution(model, (13, 12), (3, 3), channels=32, filters=48, group=2, pads=[1] * 4),
        convolution(model, (12, 16), (5, 5), channels=9, pads=[2] * 4),
    ]
    assert all(uses_winograd(model, y) for y in outputs)
    model.check(every_device, *outputs, use_tf32=0)


def test_an_image_of_any_size_with_an_epilogue(device):
    model = Builder()
    x = model.input(noise(1, 64, 5, 6), free=[0, 2, 3])
    y = model.Relu(model.Add(model.Conv(x, noise(64, 64, 3, 3), noise(64), pads=[1] * 4), x))
    assert uses_winograd(model, y)
    sizes = [(1, 1, 1), (2, 3, 2), (1, 2, 3), (3, 1, 5), (0, 4, 4), (2, 21, 31)]
    model.check(device, y, model.Cast(y, to=10), also=[[noise(n, 64, *size)] for n, *size in sizes], use_tf32=0)


def test_a_repeated_layer_transforms_its_own_weights(device):
    model = Builder()
    y = model.input(noise(1, 24, 13, 12))
    for layer in range(3):
        y = model.Tanh(model.Conv(y, noise(24, 24, 3, 3, seed=layer) / 15, pads=[1] * 4))
    model.check(device, y, use_tf32=0)


def test_the_error_is_within_twice_a_direct_sums(device):
    model, image, weights = Builder(), np.maximum(noise(1, 64, 18, 18), 0), noise(32, 64, 3, 3)
    x = model.input(image)
    fast, direct = model.Conv(x, weights), model.Conv(x, model.input(weights))
    assert (uses_winograd(model, fast), uses_winograd(model, direct)) == (True, False)
    patches = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (2, 3))
    exact = np.einsum("nchwij,kcij->nkhw", patches, weights, dtype=np.float64)
    in_order = np.cumsum((patches[0].transpose(1, 2, 0, 3, 4)[:, :, None] * weights).reshape(16, 16, 32, -1), -1)[
        ..., -1
    ]
    (actual,) = gpu_session(model.proto(fast), device, use_tf32=0).run(None, model.feeds)
    assert np.linalg.norm(actual - exact) < 2 * np.linalg.norm(in_order.transpose(2, 0, 1) - exact[0])


def test_a_nan_reaches_no_further_than_the_runs_that_read_it(device):
    model, image = Builder(), noise(1, 16, 12, 24)
    image[0, 3, 6, 9] = np.nan
    y = model.Conv(model.input(image), noise(24, 16, 3, 3), pads=[1] * 4)
    (actual,) = gpu_session(model.proto(y), device, use_tf32=0).run(None, model.feeds)
    assert np.isnan(actual[0, :, 5:8, 8:11]).all()
    actual[0, :, 5:8, 8:12] = 0
    assert np.isfinite(actual).all()


@pytest.mark.parametrize("channels", [68, 129])
def test_channels_that_end_inside_a_step_read_nothing_beyond_them(channels, device):
    model, signals = Builder(), noise(3, channels, 8)
    signals[1] = np.nan
    y = model.Conv(model.input(signals, free=[0, 2]), noise(64, channels, 3), pads=[1, 1])
    assert uses_winograd(model, y)
    model.check(device, y, use_tf32=0)


@pytest.mark.parametrize(
    "layer",
    [
        {"size": (32, 32), "kernel": (3, 3), "strides": [1, 2]},
        {"size": (32, 32), "kernel": (3, 1)},
        {"size": (9, 9), "kernel": (3, 3)},
        {"size": (200, 3), "kernel": (3, 3)},
        {"size": (32, 32), "kernel": (3, 3), "channels": 8},
        {"size": (32, 32), "kernel": (3, 3), "filters": 12},
        {"size": (32, 32), "kernel": (3, 3), "dtype": np.float16},
    ],
    ids=["stride", "one tap", "few pixels", "narrow", "few channels", "few filters", "float16"],
)
def test_where_it_would_not_pay(layer):
    model = Builder()
    assert not uses_winograd(model, convolution(model, **layer))


def test_only_true_float32_gets_it():
    model = Builder()
    y = convolution(model, (32, 32), (3, 3))
    assert [uses_winograd(model, y, "sm_90", use_tf32=tf32) for tf32 in (False, True)] == [True, False]
    assert not uses_winograd(model, y, fp16_enable=True)
