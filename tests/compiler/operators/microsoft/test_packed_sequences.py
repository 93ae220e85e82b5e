"""The CPU provider lacks these operators, so they are compared with its attention over the padded batch."""

import numpy as np
import pytest

import rocm_ep
from tests.support.microsoft import MicrosoftBuilder, computed_by
from tests.support.operators import gpu_session, known, noise

pytestmark = pytest.mark.host_code


def test_padding_is_removed_and_restored(device):
    model, x = MicrosoftBuilder(), noise(4, 3, 5)
    results = model.contrib(
        "RemovePadding", model.input(x, free=[0, 1]), model.input(np.int32([1, 0, 3, 2]), [0]), outputs=4
    )
    restored = model.contrib("RestorePadding", *results[:2])
    is_token = np.arange(3) < np.array([[1], [0], [3], [2]])
    offsets = np.int32([[0, 6, 7], [8, 9, 10], [1, 2, 3], [4, 5, 11]])
    expected = x[is_token], offsets, np.int32([0, 1, 1, 4, 6]), np.int32([3]), x * is_token[..., None]
    session = model.check(device, *results, restored, reference=known(*expected))
    for batch in (2, 0):
        nothing = session.run(None, {"x0": x[:batch], "x1": np.zeros(batch, np.int32)})
        assert (nothing[0].shape, nothing[3].tolist(), nothing[4].shape) == ((0, 5), [0], (batch, 3, 5))
        assert not nothing[4].any()
    with pytest.raises(rocm_ep.Error, match="length is out of range"):
        session.run(None, {"x0": x, "x1": np.int32([1, 4, 0, 0])})


@pytest.mark.parametrize("form", ["projected", "separate", "stacked"])
def test_attention_over_tokens(device, form):
    model = MicrosoftBuilder()
    x, lengths = model.random(3, 5, 16, free=[0, 1]), model.input(np.int32([2, 5, 1]), free=[0])
    scores = model.random(1, 2, 5, 5, free=[2, 3])
    tokens, offsets, starts, _ = model.contrib("RemovePadding", x, lengths, outputs=4)
    weights, bias = noise(16, 48) / 4, noise(48)
    options = {"num_heads": 2, "scale": 0.2}
    if form == "projected":
        y = model.contrib("PackedAttention", tokens, weights, bias, offsets, starts, scores, **options)
    else:
        projected = model.MatMul(tokens, weights)
        stacked = model.Transpose(model.Reshape(projected, [0, 3, 2, 8]), perm=[0, 2, 1, 3])
        qkv = (stacked, None, None) if form == "stacked" else model.Split(projected, axis=1, num_outputs=3, outputs=3)
        y = model.contrib("PackedMultiHeadAttention", *qkv, bias, offsets, starts, scores, **options)
    positions = model.Range(0, model.Gather(model.Shape(x), 1), 1)
    is_token = model.Less(positions, model.Cast(model.Unsqueeze(lengths, [1]), to=7))
    padded = model.contrib("Attention", x, weights, bias, lengths, None, scores, **options)
    twin = model.Where(model.Unsqueeze(is_token, [2]), padded, 0.0)
    other = [noise(2, 3, 16), np.int32([0, 2]), noise(1, 2, 3, 3)]
    model.check(device, model.contrib("RestorePadding", y, offsets), also=[other], reference=computed_by(model, twin))


@pytest.mark.parametrize(
    ("offsets", "starts", "problem"),
    [
        ([[0, 1], [4, 3]], [0, 2, 3], "offset is out of range"),
        ([[0, 1], [2, 3]], [0, 3, 3], "length is out of range"),
        ([[0, 1], [2, 3]], [0, 2, 4], "outside the tokens"),
    ],
)
def test_bad_offsets_and_starts(device, offsets, starts, problem):
    model = MicrosoftBuilder()
    x, layout = model.random(3, 8), [model.input(np.int32(values)) for values in (offsets, starts)]
    y = model.contrib("PackedMultiHeadAttention", x, x, x, None, *layout, num_heads=1)
    with pytest.raises(rocm_ep.Error, match=problem):
        gpu_session(model.proto(y), device).run(None, model.feeds)
