"""Schedules as the dump shows them. Where a change of one is meant, paste in the new text."""

# ruff: noqa: E501

import numpy as np
import pytest

from tests.support.operators import Builder, noise
from tests.support.stages import texts


def residual_block(model):
    x = model.input(noise(1, 16, 8, 8), free=[2, 3])
    inner = model.Relu(model.Conv(x, noise(16, 16, 3, 3), noise(16), pads=[1] * 4))
    return model.GlobalAveragePool(model.Add(model.Conv(inner, noise(16, 16, 1, 1)), x))


def encoder_layer(model):
    x = model.input(noise(1, 5, 32), free=[1])
    heads = (model.Reshape(model.MatMul(x, noise(32, 32, seed=seed)), [1, -1, 2, 16]) for seed in range(3))
    q, k, v = map(
        lambda head, perm: model.Transpose(head, perm=perm), heads, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    attended = model.MatMul(model.Softmax(model.Mul(model.MatMul(q, k), 0.25)), v)
    merged = model.Reshape(model.Transpose(attended, perm=[0, 2, 1, 3]), [1, -1, 32])
    return model.LayerNormalization(model.Add(model.MatMul(merged, noise(32, 32)), x), noise(32))


def branch_with_a_sort(model):
    x, sides = model.input(noise(3, 3000)), [model.body(), model.body()]
    then, otherwise = sides[0].graph(sides[0].TopK(x, [3000], outputs=2)[0]), sides[1].graph(sides[1].Exp(x))
    return model.If(model.Greater(model.ReduceSum(x), 0.0), then_branch=then, else_branch=otherwise)


def cache_update(model):
    cache, new = model.input(noise(1, 2, 64, 8)), model.input(noise(1, 2, 1, 8), free=[2])
    return model.TensorScatter(cache, model.Tanh(new), model.input(np.array([3])))


GOLDEN = {
    residual_block: """\
variant 0, optimistic
Map t1
    nodes: Conv #0
    reads: t0
    writes: t1: float16[1, 16, x0.2, x0.3] in axis order (0, 2, 3, 1)
Gemm t2, fused with t3, t4
    nodes: Conv #0, Relu #1
    reads: t1, $c0, $c1
    writes: t4: float16[1, 16, x0.2, x0.3] in axis order (0, 2, 3, 1)
Gemm t5, fused with t6
    nodes: Conv #2, Add #3
    reads: t4, $c2, t0
    writes: t6: float32[1, 16, x0.2, x0.3] in axis order (0, 2, 3, 1)
Reduction t7
    nodes: GlobalAveragePool #4
    reads: t6
    let s0 = max(floor_div(x0.2*x0.3 + 4095, 4096), min(max(floor_div(x0.2*x0.3 + 3, 4), 1), 64))
    writes: t7: float32[floor_div(x0.2*x0.3 + 4*s0 - 1, 4*s0), 1, 16, 1, 1]
Reduction t8, fused with t9, t10
    nodes: GlobalAveragePool #4
    reads: t7
    writes: t10: float32[1, 16, 1, 1]
""",
    encoder_layer: """\
variant 0, optimistic
Gemm t1, fused with t2
    nodes: MatMul #0, MatMul #3, MatMul #6
    reads: t0, $"c0'", $"c0''"
    writes: t2: float16[1, x0.1, 96]
Attention t3
    nodes: Reshape #1, Transpose #2, Reshape #4, Transpose #5, Reshape #7, Transpose #8, MatMul #9, Mul #10, Softmax #11, MatMul #12
    reads: t2
    writes: t3: float16[1, 2, x0.1, 16] in axis order (0, 2, 1, 3)
Gemm t4, fused with t5
    nodes: Transpose #13, Reshape #14, MatMul #15, Add #16
    reads: t3, $c8, t0
    writes: t5: float32[1, x0.1, 32]
Normalization t6, fused with t7, t8
    nodes: LayerNormalization #17
    reads: t5, $c9
    writes: t8: float32[1, x0.1, 32]
""",
    branch_with_a_sort: """\
variant 0, optimistic
Reduction t1
    nodes: ReduceSum #0
    reads: t0
    writes: t1: float32[36, 1, 1]
Reduction t2, fused with t3, t4, t5
    nodes: ReduceSum #0, Greater #1, If #2
    reads: t1
    writes: t5: int64[]
wait for t5, as read_back
if read_back:
    SortedRuns t6, fused with t7, t8
        nodes: If #2, TopK #2/then_branch/0
        reads: t0
        writes: t8: int64[3, 4096]
    from turn = 0, t9 = t8, size = 4096, count = 2048, proceeds = 1, while proceeds:
        Search t10, fused with t11, t12
            nodes: If #2, TopK #2/then_branch/0
            reads: t9
            writes: t12: int64[3, min(2*count, 3000)*floor_div(size, 2*count) + min(mod(size, 2*count), min(2*count, 3000))]
    Map t16, fused with t14, t15
        nodes: If #2, TopK #2/then_branch/0
        reads: t13, t0
        writes: t16: float32[3, 3000]
else:
    Map t18, fused with t17
        nodes: If #2, Exp #2/else_branch/0
        reads: t0
        writes: t18: float32[3, 3000]
Map t20
    nodes: If #2
    reads: t19
    writes: t20: float32[3, 3000]
""",
    cache_update: """\
variant 0, optimistic
copy t0 to t4, unless the caller binds both to the same memory
Update t4, fused with t3
    nodes: Tanh #0, TensorScatter #1
    reads: t2, t0, t1
    writes: t4: float32[1, 2, 64, 8]
""",
}


@pytest.mark.parametrize("build", GOLDEN)
def test_the_schedule_is_as_pinned(build):
    model = Builder(opset=24)
    assert texts(model.proto(build(model)), fp16_enable=True)["4-schedule.txt"] == GOLDEN[build]
