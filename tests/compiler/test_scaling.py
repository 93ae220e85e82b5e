import gc
import inspect
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler import generate_kernels, get_capability
from rocm_ep._compiler.codegen.assemble import PlanTables
from rocm_ep._compiler.collector import collector_paused
from rocm_ep._compiler.dump.files import stage_texts
from rocm_ep._compiler.lowering.lower import lower
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import Draft, draft_variant
from rocm_ep._compiler.primitives.tensor import next_serial
from rocm_ep._compiler.selection.tuning import Tuning
from rocm_ep._compiler.simplify import simplify
from rocm_ep._graph.labels import read_label
from rocm_ep._graph.load import load_model
from rocm_ep._runtime.partition import CPU, assign, place, split, without_dead_nodes
from rocm_ep._toolchain import compilers
from tests.support.compilers import require_target
from tests.support.graph_families import FAMILIES, family_model
from tests.support.large_models import stacked_blocks
from tests.support.operators import Builder, noise
from tests.support.stages import draft

TARGET, OPTIONS = find_target("gfx1100"), CompileOptions()
CLAMPING = ("shifts", "clipped positions")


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


def family_graph(name, steps):
    model, outputs = family_model(name, steps)
    return load_model(model.proto(*outputs).SerializeToString()).typed


@collector_paused()
def one_variant(graph, optimistic):
    simplified, tables = simplify(graph), PlanTables()
    [dataflow] = lower(simplified, optimistic=optimistic)
    return Draft(simplified, TARGET, (draft_variant(dataflow, TARGET, OPTIONS, Tuning({}), tables),), tables)


def seconds_to_draft(graph, optimistic):
    gc.collect()
    start = time.process_time()
    one_variant(graph, optimistic)
    return time.process_time() - start


@pytest.mark.full
@pytest.mark.parametrize("optimistic", [True, False], ids=["optimistic", "general"])
@pytest.mark.parametrize("name", FAMILIES)
def test_ten_times_a_family_takes_at_most_fifteen_times_as_long(name, optimistic):
    seconds_to_draft(family_graph(name, 2), optimistic)  # imports the stages
    graphs = [family_graph(name, steps) for steps in (100, 1000)]
    small = large = float("inf")
    for _ in range(3):  # a busy machine only ever adds time
        small, large = (
            min(best, seconds_to_draft(graph, optimistic)) for best, graph in zip((small, large), graphs, strict=True)
        )
        if large <= 15 * small:
            break
    print(f"100 steps: {small:.2f} s, 1,000 steps: {large:.2f} s, ratio {large / small:.1f}")
    assert large <= 15 * small


def quick_and_slow(quick, slow):
    return [*quick, *(pytest.param(name, marks=pytest.mark.ci) for name in slow if name not in quick)]


@contextmanager
def stack_of(frames):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + frames)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.parametrize("name", quick_and_slow(["size arithmetic", "slices"], ["rolls", "shuffles", "squarings"]))
def test_a_deep_model_compiles_and_dumps_on_a_short_stack(name):
    graph = family_graph(name, 200)
    one_variant(family_graph(name, 2), False)  # imports the stages
    with stack_of(250):
        texts = stage_texts(one_variant(graph, False))
    assert len(texts["2-primitives.txt"]) < 2000 * 200


@pytest.mark.parametrize("target", ["gfx1100", "sm_90"])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.ci if name in CLAMPING else pytest.mark.full) for name in FAMILIES]
)
def test_the_vendors_compilers_finish_a_family(name, target, monkeypatch):
    monkeypatch.setattr(compilers, "_SECONDS_PER_UNIT", 10)
    model, outputs = family_model(name, 30)
    drafted = draft(model.proto(*outputs), require_target(target).name, complete=True)
    assert all(drafted.build()[0].modules)


def nested_loops(model, limit, x, depth):
    if depth == 0:
        return model.Concat(x, noise(1), axis=0)
    body = model.body()
    _, proceeds, state = body.parameter(np.int64, ()), body.parameter(bool, ()), body.parameter(np.float32)
    return model.Loop(limit, np.True_, x, body=body.graph(proceeds, nested_loops(body, limit, state, depth - 1)))


def test_nested_loops_that_resize_are_not_lowered_exponentially_often():
    def tensors_made(depth):
        model = Builder()
        proto = model.proto(nested_loops(model, model.input(2), model.input(noise(2)), depth))
        graph, first = load_model(proto.SerializeToString()).typed, next_serial()
        lower(graph, optimistic=False)
        return next_serial() - first

    assert tensors_made(10) < 5 * tensors_made(5)


def test_labels_grow_in_step_with_a_chain_of_views():
    model = Builder()
    x, outputs = model.input(noise(40, 40)), []
    for step in range(300):
        x = model.Transpose(x) if step % 2 else model.Reshape(x, [0, -1])
        outputs.append(model.Softmax(x))
    graph = load_model(model.proto(*outputs).SerializeToString()).typed
    labels = list(map(read_label, one_variant(graph, True).variants[0].program.messages))
    assert max(map(len, labels)) < 100
    assert len({name for label in labels for name in label}) == 600


def test_a_deep_size_is_shown_briefly():
    model, [x] = family_model("rolls", 100)
    y = model.MatMul(x, noise(7, 2))
    dataflow = one_variant(load_model(model.proto(x, y).SerializeToString()).typed, False).variants[0].lowered
    assert 0 < max(len(repr(check)) for check in dataflow.region.checks.items) < 5000
    assert len(repr(dataflow.region.results[0].primitive)) < 20_000


@pytest.mark.host_code
@pytest.mark.parametrize("name", quick_and_slow(["rolls", "wide Sum"], FAMILIES))
def test_a_family_gives_the_right_answer_in_both_variants(device, name):
    """It is long enough for sizes to get brackets, and for views to be stored."""
    model, outputs = family_model(name, 45)
    given = list(model.feeds.values())
    # The optimistic variant takes these two for equal, so the second run is the general variant's.
    switch = model.Add(model.input(noise(2), free=True), model.input(noise(2), free=True))
    if name in ("wide Sum", "chain of broadcasts", "chain of expansions"):
        given = [x[:1] if place % 5 == 0 else x[:, :1] if place < 9 else x for place, x in enumerate(given)]
    model.check(device, *outputs, switch, also=[[*given, noise(1), noise(2)]])
