"""NonMaxSuppression."""

import numpy as np
import pytest

from tests.support.operators import Builder


def scene(images, classes, boxes, most, overlap, least):
    """Scores have many ties, and corners come in either order."""
    rng = np.random.default_rng(boxes)
    corners = rng.integers(0, 200, (images, boxes, 2))
    corners = np.concatenate([corners, corners + rng.integers(-20, 21, corners.shape)], axis=2)
    scores = rng.integers(0, 50, (images, classes, boxes)) / 50
    return [np.float32(corners), np.float32(scores), np.array([most]), np.float32([overlap]), np.float32([least])]


def test_more_boxes_than_a_block_has_threads(device):
    model = Builder()
    kept = model.NonMaxSuppression(*map(model.input, scene(2, 2, 700, 2**62, 0.3, 0.1), ([0, 1], True, (), (), ())))
    scenes = [
        (1, 1, 600, 256, 0.6, 0),
        (1, 3, 6, 3, 0, 0.2),
        (1, 1, 9, 0, 0.5, 0),
        (1, 2, 9, 4, 0.5, 2),
        (1, 2, 0, 4, 1, 0),
    ]
    model.check(device, kept, also=[scene(*sizes) for sizes in scenes])


@pytest.mark.full
def test_centres_and_sizes_with_no_thresholds(device):
    model = Builder(10)
    boxes, scores, most, *_ = scene(1, 2, 300, 40, 0, 0)
    boxes[..., 2:] = boxes[..., 2:] % 16
    inputs = model.input(boxes), model.input(scores - 0.5)
    model.check(device, model.NonMaxSuppression(*inputs, most, center_point_box=1), model.NonMaxSuppression(*inputs))
