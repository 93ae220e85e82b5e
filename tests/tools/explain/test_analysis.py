import numpy as np
import pytest

from rocm_ep._base.errors import InputError
from rocm_ep._runtime.registry import open_provider
from tests.support.large_models import stacked_blocks
from tests.support.operators import Builder, noise
from tests.support.small_models import SPLIT, on_device, parse


def fused(report):
    return [[report.nodes[node].op_type for node in kernel.nodes] for kernel in report.kernels]


def test_it_agrees_with_a_session(device, report_on):
    model = stacked_blocks(36, declined_every=2)
    report = report_on(model, open_provider(device.provider).target, x0=(4096, 8))
    session = on_device(model, device)
    session.run(None, {"x0": noise(4096, 8)})
    assert [(node.name, node.provider) for node in report.nodes] == [
        (p.node, p.provider) for p in session.get_placement()
    ]
    assert len(report.kernels) == session.get_stats()["launches"]
    working = sum(partition.working_bytes or 0 for partition in report.partitions)
    assert working <= session.get_stats()["arena_bytes"] <= 2 * working


def test_copies_are_those_that_cross_to_the_host(report_on):
    copies = [(copy.value, copy.direction, copy.partition, copy.bytes) for copy in report_on(SPLIT, x=(5, 3)).copies]
    assert copies == [
        ("x", "to the GPU", 0, 60),
        ("b", "to the GPU", 0, 12),
        ("early", "to the host", 0, 60),
        ("scaled", "to the GPU", 2, 60),
        ("y", "to the host", 2, 60),
    ]


def test_rewritten_and_fused_nodes_are_traced_and_shapes_have_no_kernel(report_on):
    model = Builder(opset=13)
    x = model.input(noise(2, 16, 32), free=[0])
    centred = model.Sub(x, model.ReduceMean(x, axes=[-1]))
    variance = model.ReduceMean(model.Pow(centred, 2.0), axes=[-1])
    normal = model.Div(centred, model.Sqrt(model.Add(variance, 1e-5)))
    shape = model.Concat(model.Slice(model.Shape(normal), [0], [1]), [16, 32], axis=0)
    q, k, v = (model.Reshape(model.MatMul(normal, noise(32, 32, seed=seed)), shape) for seed in range(3))
    y = model.MatMul(model.Softmax(model.MatMul(q, model.Transpose(k, perm=[0, 2, 1]))), v)
    report = report_on(model.proto(y))
    assert [kernel.family for kernel in report.kernels] == ["normalize", "gemm", "attention"]
    assert fused(report) == [
        ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div"],
        ["MatMul"] * 3,
        ["Reshape"] * 3 + ["Transpose", "MatMul", "Softmax", "MatMul"],
    ]
    assert [node.op_type for node in report.nodes if not node.kernels] == ["Shape", "Slice", "Concat"]
    assert report.partitions[0].weights_bytes >= 3 * 32 * 32 * 4
    assert report.partitions[0].working_bytes is None


def test_a_size_that_depends_on_data_is_a_wait_and_a_lower_bound(report_on):
    (partition,) = report_on("g (float[64] x) => (int64[1, k] y) { y = NonZero(x) }").partitions
    assert (partition.waits, partition.working_is_exact) == (1, False)
    assert partition.working_bytes >= 64 * 4


def test_a_branch_has_the_kernels_of_both_sides(report_on):
    report = report_on("""g (float[4, 8] x, bool c) => (float[4, 8] y) {
        y = If(c) <
            then_branch = a () => (float[4, 8] r) { r = Softmax(x) },
            else_branch = b () => (float[4, 8] r) { r = Exp(x) }
        >
    }""")
    assert {"normalize", "pointwise"} <= {kernel.family for kernel in report.kernels}
    assert report.nodes[0].kernels == list(range(len(report.kernels)))
    assert fused(report)[:2] == [["If", "Softmax"], ["If", "Exp"]]


def test_a_copy_that_binding_would_skip_leaves_the_memory_exact(report_on):
    model = """g (float[1, 2, 64, 8] past, float[1, 2, 1, 8] new, int64[1] at) => (float[1, 2, 64, 8] present) {
        present = TensorScatter(past, new, at)
    }"""
    (partition,) = report_on(parse(model, opset=24)).partitions
    assert (partition.kernels, partition.working_is_exact) == (2, True)
    assert partition.working_bytes >= 2 * 2 * 64 * 8 * 4


def test_an_input_of_unknown_rank_needs_its_shape(report_on):
    model = Builder()
    proto = model.proto(model.Relu(model.input(np.zeros(1, np.float32))))
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    assert "first run" in report_on(proto).partitions[0].note
    assert fused(report_on(proto, x0=(2, 3))) == [["Relu"]]


def test_shapes_outside_the_first_variant_or_the_model(report_on):
    model = "g (float[n] a, float[m] b) => (float[k] y) { y = Add(a, b) }"
    assert [copy.bytes for copy in report_on(model, a=(1,), b=(100,)).copies] == [4, 400, 400]
    with pytest.raises(InputError, match=r"\b7\b"):
        report_on(model, a=(7,), b=(100,))
