from pathlib import Path

import numpy as np
import pytest

from rocm_ep._base.errors import InputError
from rocm_ep._tools.bench.workloads import find_workload, read_batches, workload_names


@pytest.mark.parametrize("name", [name for name in workload_names() if 1 in find_workload(name).batches])
def test_a_workload_has_seeded_feeds_at_the_chosen_batch(name):
    (first,), (second,) = (find_workload(name).cases(Path(), ["3", "decode"]) for _ in range(2))
    for key, array in first.feeds[0].items():
        assert len(array) == 3
        np.testing.assert_array_equal(array, second.feeds[0][key])


@pytest.mark.parametrize("name", ["minilm-fp32", "ocr-recogniser-fp32"])
def test_changing_shapes_never_repeat(name):
    (case,) = find_workload(name).cases(Path(), ["changing"])
    assert len({next(iter(feeds.values())).shape for feeds in case.feeds}) == len(case.feeds) == 211


@pytest.mark.parametrize("batch", ["0", "-1", "x", "", "²"])
def test_a_bad_batch_is_refused(batch):
    with pytest.raises(InputError, match="is not a batch"):
        read_batches([batch])
