"""Every skeleton, with 32-bit and with 64-bit indices: its results, and that the vendors' compilers take it."""

import re

import numpy as np
import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.options import default_options
from rocm_ep._graph.load import load_model
from rocm_ep._toolchain.build import build_kernels
from tests.support.compilers import require_target
from tests.support.operators import Builder, noise


def attention(model, x):
    return model.MatMul(model.Softmax(model.MatMul(x, model.Transpose(x))), x)


FAMILIES = {
    "Pointwise": lambda m, x: [m.Add(m.Transpose(x), 1.0), m.Gather(x, m.input([[-1, 2]], free=True), axis=2)],
    "ReduceRows": lambda m, x: [m.ArgMax(x, axis=2)],
    "ReduceColumns": lambda m, x: [m.ReduceSum(x, [1])],
    "Normalize": lambda m, x: [m.Softmax(x)],
    "Gemm": lambda m, x: [m.MatMul(x, m.Transpose(x, perm=[0, 2, 1]))],
    "Gemv": lambda m, x: [m.MatMul(m.Reshape(x, [1, -1]), noise(2 * 8 * 40, 4))],
    "Attention": lambda m, x: [attention(m, m.Reshape(x, [-1, 16]))],
    "Depthwise": lambda m, x: [m.Conv(x, noise(8, 1, 3), group=8)],
    "PrefixByThread": lambda m, x: [m.CumSum(x, 1)],
    "PrefixByBlock": lambda m, x: [m.CumSum(x, 2)],
    "LastWriter": lambda m, x: [m.ScatterND(x, m.input([[1, 2], [1, 2]], free=[0]), noise(2, 40))],
    "Accumulate": lambda m, x: [m.ScatterND(x, m.input([[1, 2], [1, 2]], free=[0]), noise(2, 40), reduction="add")],
    "SortRuns": lambda m, x: m.TopK(x, [5], outputs=2),
    "Search": lambda m, x: [m.NonZero(m.Relu(x))],
    "Segment": lambda m, x: [m.MaxRoiPool(m.Unsqueeze(x, [0]), np.float32([[0, 1, 1, 30, 6]]), pooled_shape=[2, 2])],
    "Suppress": lambda m, x: [m.NonMaxSuppression(m.input(noise(2, 40, 4), free=[1]), x, [5], 0.2)],
}


def model_of(families):
    """Its first output's broadcast defeats the compiler's guess, which leaves the variant that assumes nothing."""
    model = Builder()
    x = model.input(noise(2, 8, 40))
    outputs = [model.Add(model.input(noise(3), free=True), model.input(noise(1), free=True))]
    for family in families:
        outputs += FAMILIES[family](model, x)
    return model, outputs


def kernels_of(families, target):
    """By skeleton and index type."""
    model, outputs = model_of(families)
    graph = load_model(model.proto(*outputs).SerializeToString()).graph
    sources = generate_kernels(graph, target, default_options(target.vendor), complete=True)
    pattern = re.compile(r"using Index = (i\d\d);.*using Kernel = (\w+)<", re.DOTALL)
    return {pattern.search(repr(source)).groups(): source for source in sources}


def test_the_models_reach_each_skeleton_with_each_index():
    kernels = kernels_of(FAMILIES, find_target("gfx942"))
    assert kernels.keys() >= {(index, family) for index in ("i32", "i64") for family in FAMILIES}


@pytest.mark.full
@pytest.mark.parametrize("family", FAMILIES)
def test_64_bit_indices_at_small_sizes(device, family):
    assert ("i64", family) in kernels_of([family], find_target("gfx942"))
    model, outputs = model_of([family])
    model.check(device, *outputs)


@pytest.mark.full
@pytest.mark.parametrize("architecture", ["gfx942", "gfx1100", "sm_90"])
def test_the_vendors_compilers_take_every_skeleton(architecture):
    target = require_target(architecture)
    sources = list(kernels_of(FAMILIES, target).values())
    images = build_kernels(sources, target).images
    assert all(source.symbol.encode() in image for source, image in zip(sources, images, strict=True))
