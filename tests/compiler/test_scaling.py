import time

import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler import generate_kernels, get_capability
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._runtime.partition import CPU, assign, place, split, without_dead_nodes
from tests.support.large_models import stacked_blocks

TARGET, OPTIONS = find_target("gfx1100"), CompileOptions()


def seconds_to_plan(nodes, declined_every):
    """From the file's bytes to each partition's program and the source of its kernels, with no cache."""
    encoded = stacked_blocks(nodes, declined_every).SerializeToString()
    start = time.process_time()
    model = load_model(encoded)
    graph = without_dead_nodes(model.typed)
    choices = assign(graph, {"gpu": lambda whole: get_capability(whole).reasons})
    assert len(place(model.file_nodes, graph, choices, "gpu")) == nodes
    for partition in split(graph, choices):
        if partition.provider != CPU:
            assert generate_kernels(model.digester.stamp(partition.graph), TARGET, OPTIONS)
    return time.process_time() - start


@pytest.mark.full
@pytest.mark.parametrize("declined_every", [0, 3], ids=["one partition", "thousands of partitions"])
def test_ten_times_the_nodes_take_at_most_fifteen_times_as_long(declined_every):
    seconds_to_plan(72, declined_every)  # imports the stages
    small, large = (seconds_to_plan(nodes, declined_every) for nodes in (6000, 60_000))
    print(f"6,000 nodes: {small:.1f} s, 60,000 nodes: {large:.1f} s, ratio {large / small:.1f}")
    assert large <= 15 * small
