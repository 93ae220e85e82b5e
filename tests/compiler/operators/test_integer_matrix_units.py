"""Integer products on each card's matrix unit. They must equal ONNX's reference, to the last bit."""

import re

import numpy as np
import pytest

from rocm_ep._base.targets import find_target, scalar_target
from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._tools.kernel_report.code_objects import read_resources
from rocm_ep._tools.kernel_report.disassembly import disassemble
from tests.conftest import ROCM, Device
from tests.support.compilers import require_target
from tests.support.operators import Builder, gpu_session, onnx_reference
from tests.support.quantized import codes


def layer(model):
    """As dynamic quantisation leaves it: the input's zero point arrives at run time, and the weights are symmetric."""
    x, zero = model.input(codes(37, 208), free=[0]), model.input(np.uint8(201))
    return model.MatMulInteger(x, codes(208, 40, dtype=np.int8), zero, np.zeros(40, np.int8))


def padded_image(model):
    x, zero = model.input(codes(2, 32, 5, 6)), model.input(np.uint8(77))
    return model.ConvInteger(x, codes(24, 16, 3, 3), zero, codes(24), pads=[1, 2, 0, 1], group=2)


def two_inputs(model, left=np.uint8, right=np.uint8):
    a, b = model.input(codes(2, 19, 75, dtype=left)), model.input(codes(2, 75, 21, dtype=right))
    return model.MatMulInteger(a, b, model.input(codes(2, 19, 1, dtype=left)), model.input(codes(21, dtype=right)))


def sources_of(target, *builds):
    model = Builder()
    return generate_kernels(
        load_model(model.proto(*(build(model) for build in builds))).graph, target, CompileOptions()
    )


@pytest.mark.ci
def test_a_layer_at_any_number_of_rows(every_device):
    model = Builder()
    others = [[codes(rows, 208), np.uint8(zero)] for rows, zero in ((0, 1), (1, 0), (3, 255), (1100, 128))]
    session = model.check(every_device, layer(model), also=others, reference=onnx_reference)
    assert session.get_stats()["launches"] == 1


def test_padding_holds_a_zero_point_that_arrives_at_run_time(device):
    model = Builder()
    model.check(device, padded_image(model), reference=onnx_reference)


@pytest.mark.ci
def test_both_operands_at_run_time_in_each_pair_of_types(every_device):
    model = Builder()
    outputs = [two_inputs(model, left, right) for left in (np.uint8, np.int8) for right in (np.uint8, np.int8)]
    model.check(every_device, *outputs, reference=onnx_reference)


@pytest.mark.ci
def test_weights_of_every_kind(device):
    model = Builder()
    x, image = model.input(codes(9, 50, dtype=np.int8)), model.input(codes(1, 3, 7, 7, dtype=np.int8))
    outputs = (
        model.MatMulInteger(x, codes(50, 12) // 2 + 60, np.int8(-128), np.full(12, 100, np.uint8)),
        model.MatMulInteger(x, codes(50, 12), np.int8(127), codes(12)),
        model.MatMulInteger(codes(20, 9), x, np.uint8(9), np.int8(5)),
        model.ConvInteger(image, codes(8, 3, 3, 3, dtype=np.int8), np.int8(-7), pads=[2] * 4, strides=[2, 1]),
    )
    model.check(device, *outputs, reference=onnx_reference)


@pytest.mark.ci
def test_sums_wrap_round_and_an_empty_depth_gives_zeros(device):
    model = Builder()
    a, b = (model.input(np.zeros(shape, np.uint8), free=[axis]) for shape, axis in (((5, 1), 1), ((1, 4), 0)))
    session = gpu_session(model.proto(model.MatMulInteger(a, b, np.uint8(255), np.uint8(255))), device)
    for depth in (0, 140_000):
        (actual,) = session.run(None, {a: np.zeros((5, depth), np.uint8), b: np.zeros((depth, 4), np.uint8)})
        np.testing.assert_array_equal(actual, np.full((5, 4), depth * 255 * 255).astype(np.int32), strict=True)


@pytest.mark.ci
@pytest.mark.parametrize("arch", ["gfx90a", "gfx906", "gfx1010"])
def test_the_other_atoms_on_the_emulated_device(arch, monkeypatch, caplog):
    monkeypatch.setenv("ROCM_EP_EMULATE", arch)
    model = Builder()
    model.check(Device(arch, ROCM), padded_image(model), two_inputs(model), reference=onnx_reference)
    assert not caplog.records


def test_a_padded_image_is_copied_a_chunk_at_a_time():
    products = [s for s in sources_of(find_target("gfx1100"), padded_image) if s.symbol.startswith("gemm")]
    assert products
    assert all("Fetched_a = PaddedSource<u8, Index>" in source.body for source in products)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("arch", "matrix", "dot"),
    [
        ("gfx90a", "v_mfma_i32_16x16x16i8", "v_dot4c?_i32_i8"),
        ("gfx942", "v_mfma_i32_16x16x32_i8", "v_dot4c?_i32_i8"),
        ("gfx1030", "v_dot4c?_i32_i8", "v_dot4c?_i32_i8"),
        ("gfx1151", "v_wmma_i32_16x16x16_iu8", "v_dot4_i32_iu8"),
        ("gfx1201", "v_wmma_i32_16x16x16_iu8", "v_dot4_i32_iu8"),
    ],
)
def test_hiprtc_uses_the_integer_instructions(arch, matrix, dot):
    target = require_target(arch)
    sources = sources_of(target, layer)
    assert {source.symbol[:4] for source in sources} == {"gemm", "gemv"}
    for source, image in zip(sources, build_kernels(sources, target).images, strict=True):
        wanted = matrix if source.symbol.startswith("gemm") else dot
        assert any(re.match(wanted, line) for line in disassemble(image)[source.symbol])
        assert read_resources(image)[source.symbol].scratch_bytes == 0


@pytest.mark.ci
@pytest.mark.parametrize("form", [lambda target: target, scalar_target], ids=["matrix", "scalar"])
def test_nvrtc_builds_them(form):
    target = form(require_target("sm_90"))
    sources = sources_of(target, layer, padded_image, two_inputs)
    for source, image in zip(sources, build_kernels(sources, target).images, strict=True):
        assert f".text.{source.symbol}\0".encode() in image
