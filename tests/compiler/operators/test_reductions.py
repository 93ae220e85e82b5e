"""The Reduce operators."""

import numpy as np
import pytest

from tests.support.operators import Builder, known, noise

pytestmark = pytest.mark.host_code


def test_a_mean_of_wide_integers_is_exact_though_their_sum_overflows(device):
    top = 2**63 - 1
    signed = [[top, top, top - 1], [-top - 1] * 3, [top, -top, -4], [-7, 2, 0], [7, -2, 0], [3, -1, 0], [-3, 2, 2]]
    unsigned = [[2 * top + 1] * 3, [2 * top, top, 2], [2, 2, 2]]
    model, outputs, expected = Builder(), [], []
    for rows, dtype in ((signed, np.int64), (unsigned, np.uint64)):
        outputs.append(model.ReduceMean(model.input(np.array(rows, dtype), free=[1]), [1], keepdims=0))
        expected.append(np.array([total // 3 if total > 0 else -(-total // 3) for total in map(sum, rows)], dtype))
    model.check(device, *outputs, reference=known(*expected))


def test_the_threads_that_share_a_result_follow_the_sizes(device):
    model = Builder()
    x = model.input(noise(70, 3, dtype=np.int32), free=True)
    shapes = (1, 1), (9, 17), (300, 40), (3, 129), (130, 5), (2, 9001), (9001, 2)
    outputs = model.ReduceSum(x, [0]), model.ReduceSum(x, [1]), model.ArgMax(x, axis=1)
    model.check(device, *outputs, also=[[noise(*shape, dtype=np.int32)] for shape in shapes])
