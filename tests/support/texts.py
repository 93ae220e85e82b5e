"""Checks a model in ONNX's text format against the CPU provider, with no CPU fallback."""

import numpy as np
from onnx import numpy_helper

from tests.support.operators import assert_close, cpu_provider, gpu_session
from tests.support.small_models import parse

_NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "last": -1, "yes": True, "no": False}


def from_text(text, opset=21, **constants):
    """It may use the constants given, the int64 scalars zero, one, two, three and last, and the bools yes and no."""
    model = parse(f"g {text}", opset)
    for name, value in (_NUMBERS | constants).items():
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def named(model, *values):
    """Feeds, from a value for each input in turn."""
    return {item.name: np.asarray(value) for item, value in zip(model.graph.input, values, strict=True)}


def check(device, model, *runs):
    """Each run has a value for each input. Gives the session."""
    session, expect = gpu_session(model, device), cpu_provider(model)
    for values in runs:
        feeds = named(model, *values)
        for output, actual, expected in zip(model.graph.output, session.run(None, feeds), expect(feeds), strict=True):
            assert_close(actual, expected, output.name)
    return session
