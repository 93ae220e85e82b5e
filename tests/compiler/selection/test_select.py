"""Lowering says what is computed, and selection how."""

import numpy as np
import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler.dump.files import stage_texts
from rocm_ep._compiler.lowered import lower_graph
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._graph.load import load_model
from tests.conftest import ROCM, Device, use_device
from tests.support.operators import Builder, noise
from tests.support.stages import draft, kinds, selected

IGPU, RADEON, INSTINCT = "gfx1103", "gfx1100", "gfx942"


def attention(model, head=16):
    q, k, v = (model.input(noise(2, *shape, seed=1), free=[0]) for shape in ((5, head), (head, 7), (7, head)))
    return model.MatMul(model.Softmax(model.MatMul(q, k)), v)


def top_k(model, k=3, free=(1,)):
    return model.TopK(model.input(noise(4, 50), free=free), [k], outputs=2)[1]


def lstm(model, batch=2, free=(0,)):
    x = model.input(noise(3, batch, 4), free=free)
    return model.LSTM(x, noise(1, 20, 4), noise(1, 20, 5), hidden_size=5)


@pytest.mark.parametrize(
    ("build", "lowered", "chosen"),
    [
        (attention, ["Contraction", "Normalization", "Contraction"], ["Attention"]),
        (
            lambda model: attention(model, 300),
            ["Contraction", "Normalization", "Contraction"],
            ["Gemm", "Normalization", "Gemm"],
        ),
        (top_k, ["Sort"], ["Reduction", *["SortedRuns"] * 3]),
        (lambda model: top_k(model, 1, free=()), ["Sort"], ["Reduction"]),
        (lambda model: top_k(model, free=()), ["Sort"], ["SortedRuns"]),
        (lstm, ["Contraction", "Recurrence"], ["Gemm", "Steps", "Gemm"]),
        (lambda model: lstm(model, free=()), ["Contraction", "Recurrence"], ["Gemm", "Steps"]),
        (lambda model: lstm(model, 2000), ["Contraction", "Recurrence"], ["Gemm", "Gemm"]),
        (lambda model: model.DFT(model.input(noise(1, 400, 1))), ["Fourier"], ["Reduction"] * 2),
        (lambda model: model.CumSum(model.input(noise(9), free=True), 0), ["Prefix"], ["Prefix"] * 2),
        (
            lambda model: model.MatMul(*[model.input(noise(9, 9, dtype=np.float64), free=True)] * 2),
            ["Contraction"],
            ["Reduction"],
        ),
    ],
)
def test_a_primitive_stays_whole_until_selection(build, lowered, chosen):
    model = Builder()
    (variant,) = draft(model.proto(build(model))).variants
    assert (kinds(variant.lowered), kinds(variant.selection.dataflow)) == (lowered, chosen)


def test_a_sort_that_nothing_reads_costs_nothing():
    model = Builder()
    y = model.Shape(top_k(model))
    assert draft(model.proto(y)).variants[0].selection.dataflow.region.barriers == ()


def test_what_fills_a_small_gpu_is_split_for_a_large_one():
    model = Builder()
    sums = model.proto(model.ReduceSum(model.input(np.zeros((4096, 2), np.float32), free=[1]), [1]))
    assert [len(selected(sums, target)) for target in (IGPU, RADEON, INSTINCT)] == [1, 2, 2]
    model = Builder()
    totals = model.proto(model.CumSum(model.input(noise(200, 2), free=[1]), 1))
    assert [len(selected(totals, target)) for target in (IGPU, RADEON, INSTINCT)] == [1, 1, 2]


@pytest.mark.parametrize(("target", "parts"), [(IGPU, 128), (RADEON, 1024), (INSTINCT, 2048), ("sm_90", 1024)])
def test_a_larger_gpu_gets_more_parts(target, parts):
    model = "g (float[1048576] x) => (float[1] y) { y = ReduceSum(x) }"
    first, _ = draft(model, target).variants[0].schedule.steps
    assert first.root.shape == (parts, 1)


@pytest.mark.parametrize("arch", [IGPU, RADEON, INSTINCT])
def test_each_split_gives_the_sum(arch, monkeypatch):
    model = Builder()
    x = model.input(noise(2, 70_001, dtype=np.int32), free=[1])
    device = use_device(Device(arch, ROCM, emulate=arch), monkeypatch)
    shorter = [[noise(2, length, dtype=np.int32)] for length in (1, 257, 4097)]
    model.check(device, model.ReduceSum(x, [1]), model.CumSum(x, 1), also=shorter)


def test_attention_is_found_whichever_operand_is_the_softmax(device):
    model = Builder()
    q, k, v = (model.input(noise(2, *shape), free=[0]) for shape in ((7, 16), (16, 5), (16, 7)))
    y = model.Tanh(model.MatMul(v, model.Softmax(model.MatMul(q, k), axis=1)))
    assert selected(model.proto(y)) == ["Attention"]
    model.check(device, y)


def test_choices_are_made_within_branches_and_loops(device):
    model = Builder()
    x, flag = model.input(noise(4, 50)), model.input(np.array(True))
    body = model.body()
    _, again, value = body.parameter(np.int64, []), body.parameter(bool, []), body.parameter(np.float32, [4, 50])
    sides = [body.body(), body.body()]
    scores = sides[1].Softmax(sides[1].MatMul(value, sides[1].Transpose(value)))
    then, otherwise = sides[0].TopK(value, [50], outputs=2)[0], sides[1].MatMul(scores, value)
    changed = body.If(flag, then_branch=sides[0].graph(then), else_branch=sides[1].graph(otherwise))
    y = model.Loop(np.array(3), None, x, body=body.graph(again, body.Mul(changed, noise(50))))
    assert selected(model.proto(y)) == ["SortedRuns", "Attention"]
    model.check(device, y, also=[[noise(4, 50), np.array(False)]])


def test_one_lowering_serves_every_target():
    model = Builder()
    loaded = load_model(model.proto(attention(model), top_k(model), lstm(model)).SerializeToString())
    graph = loaded.digester.stamp(loaded.graph)
    lowered = lower_graph(graph)
    for target in map(find_target, (RADEON, "sm_90", RADEON)):
        shared = draft_plan(graph, target, CompileOptions(), complete=False, lowered=lowered)
        assert shared.variants[0].lowered is lowered.optimistic[0]
        own = draft_plan(graph, target, CompileOptions(), complete=False)
        assert shared.sources == own.sources
        assert stage_texts(shared)["2-primitives.txt"] == stage_texts(own)["2-primitives.txt"]
