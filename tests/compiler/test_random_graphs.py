"""Seeded random graphs of several kinds. ROCM_EP_TEST_SEEDS=100:900 chooses the seeds of the full run."""

import os

import pytest

from tests.support.random_graphs import RandomGraph, compile_limit, control_flow, large, near_misses, sequences
from tests.support.random_graphs.integers import IntegerGraph
from tests.support.random_graphs.near_misses import PATTERNS, PLACEMENTS, NearMissGraph
from tests.support.random_graphs.rounding import RoundingGraph
from tests.support.random_graphs.values import steps_of
from tests.support.stages import draft, selected

_FIRST, _END = map(int, os.environ.get("ROCM_EP_TEST_SEEDS", "100:110").split(":"))
KINDS = {
    "mixed": lambda seed: RandomGraph(seed, steps=16),
    "control_flow": lambda seed: RandomGraph(seed, steps=7, favoured=steps_of(control_flow, sequences)),
    "large": lambda seed: RandomGraph(seed, steps=3, favoured=steps_of(large)),
    "integers": lambda seed: IntegerGraph(seed, expressions=10),
    "rounding": lambda seed: RoundingGraph(seed, chains=6),
    "near_misses": lambda seed: NearMissGraph(seed, PATTERNS),
    "placements": lambda seed: NearMissGraph(seed, PLACEMENTS),
    "fp16_enable": lambda seed: NearMissGraph(seed, [near_misses.attention_in_float16] * 2, flawless=seed % 2 == 0),
}


@pytest.mark.host_code
@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param(kind, seed, marks=() if seed == 0 and kind != "large" else pytest.mark.ci)
        for kind in KINDS
        for seed in range(1 if kind == "placements" else 3)
    ],
)
def test_a_random_graph_matches_its_reference(device, kind, seed):
    KINDS[kind](seed).check(device)


@pytest.mark.full
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(_FIRST, _END))
def test_many_random_graphs_match_their_references(device, kind, seed):
    KINDS[kind](seed).check(device)


def flawless(pattern, seed):
    graph = NearMissGraph(seed, [pattern], flawless=True)
    return graph.model.proto(*graph.outputs)


@pytest.mark.parametrize("seed", range(3))
def test_the_near_misses_are_near_patterns_that_are_recognised(seed):
    for pattern, op_type in [
        (near_misses.layer_norm, "Standardize"),
        (near_misses.rms_norm, "Standardize"),
        (near_misses.gelu, "Gelu"),
        (near_misses.log_softmax, "LogSoftmax"),
        (near_misses.batch_norm, "Conv"),
    ]:
        assert [node.op_type for node in draft(flawless(pattern, seed)).graph.nodes] == [op_type]
    assert selected(flawless(near_misses.sibling_products, seed)) == ["Gemm"]
    assert selected(flawless(near_misses.attention, seed)) == ["Attention"]
    (gemv,) = draft(flawless(near_misses.gated_layer, seed)).sources
    assert "twin" in gemv.body


def test_a_compile_is_stopped_at_its_limit(monkeypatch):
    monkeypatch.setattr(compile_limit, "_CALLS_FOR_ANY_GRAPH", 0)
    monkeypatch.setattr(compile_limit, "_CALLS_FOR_EACH_OPERAND", 10)
    with pytest.raises(pytest.fail.Exception, match="took more than"):
        compile_limit.assert_compiles_within_limit(flawless(near_misses.gelu, 0))
