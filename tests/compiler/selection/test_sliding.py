"""The form in which one copy of a convolution's input serves every tap. Only sm_90 has it."""

import numpy as np
import pytest

from tests.support.operators import Builder, assert_close, gpu_session, in_float32, noise
from tests.support.stages import texts


def slides(model, y, target="sm_90", **options):
    return "use sliding" in texts(model.proto(y), target, **options)["3-selection.txt"]


def test_which_convolutions_slide():
    model = Builder()
    x, narrow = (model.input(noise(1, 64, 8, width, dtype=np.float16), free=[0]) for width in (64, 8))
    weights = noise(64, 64, 3, 3, dtype=np.float16)
    y = model.Conv(x, weights)
    others = (
        model.Conv(x, weights, strides=[1, 2]),
        model.Conv(narrow, weights),
        model.Conv(x, weights[:, :32], group=2),
    )
    assert slides(model, y)
    assert [slides(model, other) for other in others] == [False] * 3
    assert [slides(model, y, "gfx1100"), slides(model, y, stage_tiles=True)] == [False] * 2


@pytest.mark.full
@pytest.mark.host_code
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_images_and_dilated_signals_of_any_width(device, dtype):
    size = 9 if device.emulate else 199  # enough for the tile, on a card that has it
    model = Builder()
    image, signal = (
        model.input(noise(*shape, dtype=dtype), free=[2, -1 % len(shape)]) for shape in ((1, 128, 3, 3), (1, 64, 3))
    )
    outputs = (
        model.Conv(model.Relu(image), noise(56, 128, 3, 3, dtype=dtype), pads=[1, 2, 1, 0]),
        model.Conv(model.Relu(signal), noise(128, 64, 11, dtype=dtype), dilations=[5], pads=[25, 25]),
        model.Conv(image, noise(32, 128, 1, 3, dtype=dtype), dilations=[1, 4], pads=[0, 4, 0, 4]),
    )
    assert [slides(model, y) for y in outputs] == [dtype == np.float16, True, dtype == np.float16]
    proto = model.proto(*outputs)
    session, expect = gpu_session(proto, device, use_tf32=1), in_float32(proto)
    for shape in ((size, size + 2), (size * size, 1), (size * size // 3, 3)):
        feeds = {image: noise(1, 128, *shape, dtype=dtype), signal: noise(1, 64, shape[0] * shape[1], dtype=dtype)}
        for actual, expected in zip(session.run(None, feeds), expect(feeds), strict=True):
            assert_close(actual, expected, precision="float16")
