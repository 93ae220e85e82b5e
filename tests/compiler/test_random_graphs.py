"""Random graphs against the CPU provider. ROCM_EP_TEST_SEEDS=100:900 chooses the seeds of the full run."""

import os

import pytest

from tests.support.random_graphs import RandomGraph

_FIRST, _END = map(int, os.environ.get("ROCM_EP_TEST_SEEDS", "100:115").split(":"))


@pytest.mark.host_code
@pytest.mark.parametrize("seed", range(4))
def test_a_random_graph_matches_the_cpu_provider(device, seed):
    RandomGraph(seed, steps=12).check(device)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(_FIRST, _END))
def test_many_random_graphs_match_the_cpu_provider(device, seed):
    RandomGraph(seed, steps=20).check(device)
