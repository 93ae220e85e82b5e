"""The CPU provider lacks these operators, so they are compared with NumPy."""

import numpy as np
import pytest

from tests.support.microsoft import MicrosoftBuilder
from tests.support.operators import known, noise

pytestmark = pytest.mark.host_code

# The least distance in each of T5's buckets, with max_distance 128: for 16 buckets, and for 32.
ONE_SIDE_OF_TWO = [*range(9), 12, 16, 23, 32, 46, 64, 91]
ONE_SIDE = [*range(17), 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113]


def test_the_buckets_of_t5(device):
    model, by_head = MicrosoftBuilder(), noise(3, 32)
    length = model.input(np.int64(140))
    outputs = [
        model.contrib(
            "RelativePositionBias", by_head.reshape(32, 3), length, length, max_distance=128, is_bidirectional=both
        )
        for both in (1, 0)
    ]

    def expect(feeds):
        ahead = np.arange(feeds[length]) - np.arange(feeds[length])[:, None]
        either_way = np.digitize(abs(ahead), ONE_SIDE_OF_TWO) - 1 + 16 * (ahead > 0)
        backwards = np.digitize(np.maximum(-ahead, 0), ONE_SIDE) - 1
        return by_head[None, :, either_way], by_head[None, :, backwards]

    model.check(device, *outputs, also=[[np.array(1)], [np.array(0)]], reference=lambda proto: expect)


def test_gates(device):
    model = MicrosoftBuilder()
    query, shift, positions = noise(2, 3, 8), noise(8), noise(1, 2, 3, 3)
    weight, bias, gain = noise(4, 6), noise(6), noise(1, 2, 1, 1)

    def gated(shifted):
        sums = (shifted.reshape(2, 3, 2, 4).transpose(0, 2, 1, 3) @ weight + bias).reshape(2, 2, 3, 2, 3).sum(-1)
        update, reset = np.split(1 / (1 + np.exp(-sums)), 2, axis=-1)
        return (update * (reset * gain - 1) + 2) * positions

    is_token = np.array([[True, False, False], [True, True, False]])
    rest, offsets = (shift, positions, weight, bias, gain), np.int32([[0, 3, 4], [1, 2, 5]])
    model.check(
        device,
        model.contrib("GatedRelativePositionBias", model.input(query, free=[0]), *rest, num_heads=2),
        model.contrib(
            "GatedRelativePositionBias", model.input(query[is_token]), *rest, model.input(offsets), num_heads=2
        ),
        reference=known(gated(query + shift), gated((query + shift) * is_token[..., None])),
    )
