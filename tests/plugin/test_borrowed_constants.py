"""ONNX Runtime lends its constants for one question. It frees a subgraph's, and an attribute's, straight after."""

import gc
import uuid

import numpy as np
import pytest

from rocm_ep._plugin import library
from tests.support.plugin import assert_runs_on_gpu

pytestmark = pytest.mark.host_code

MODELS = {
    "weights": "<float[5] w = {1, 2, 3, 4, 5}> { NODE y = Mul(x, w) }",
    "attribute": "{ NODE size = Shape(x) w = ConstantOfShape<value = float[1] {3}>(size) y = Mul(x, w) }",
    "subgraph": """{
        NODE y = Loop(turns, "", x) <body = body (int64 i, bool go, float[n] old) => (bool again, float[n] new) {
            w = Constant<value = float[5] {1, 2, 3, 4, 5}>()
            again = Identity(go)
            step = Gather(w, i)
            new = Add(old, step)
        }>
    }""",
}


@pytest.mark.parametrize("kind", MODELS)
def test_none_is_used_or_kept_after_its_question(plugin, monkeypatch, kind):
    lent, kept, spoilt = [], [], []
    view_bytes, answer = library._view_bytes, library._exchange

    def lend(address, size):
        lent.append(bytearray(view_bytes(address, size)))
        return memoryview(lent[-1]).toreadonly()

    def answer_and_take_back(*arguments):
        answer(*arguments)
        gc.collect()
        while lent:
            content = lent.pop()
            content[:] = b"\x7f" * len(content)
            spoilt.append(len(content))
            try:
                content.append(0)
            except BufferError:  # an array still views it
                kept.append(content)

    monkeypatch.setattr(library, "_view_bytes", lend)
    monkeypatch.setattr(library, "_exchange", answer_and_take_back)
    unique = f"[n{uuid.uuid4().hex}]"  # so that no cache answers
    model = "g (float[n] x, int64 turns) => (float[n] y) " + MODELS[kind].replace("NODE", unique)
    assert_runs_on_gpu(plugin.open(model), model, {"x": np.float32([5, -4, 3, -2, 1]), "turns": np.array(4)})
    assert spoilt
    assert not kept
