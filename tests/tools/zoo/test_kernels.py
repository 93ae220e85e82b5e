"""The real models' kernels: which atoms they use, and what the real hipRTC makes of them. Nothing here runs them."""

import functools
import re

import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._tools.kernel_report.code_objects import read_resources
from rocm_ep._tools.kernel_report.disassembly import disassemble
from rocm_ep._tools.zoo.catalogue import MODEL_FILE
from tests.support.compilers import require_target
from tests.support.zoo import by_speed

MODELS = ["minilm", "ocr-detector", "ocr-recogniser", "resnet50"]
MFMA = {"float32": r"v_mfma_f32_\d+x\d+x\d+_?f32\b", "float16": r"v_mfma_f32_\d+x\d+x\d+_?f16\b"}
WMMA = {"float32": r"v_(dual_)?fma", "float16": r"v_wmma_f32_16x16x16_f16\b"}
PACKED_DOT = {"float32": r"v_fma", "float16": r"v_dot2c?_f32_f16"}
# The wave size, and the instruction that multiplies matrices of each type.
CARDS = {
    "gfx90a": (64, MFMA),
    "gfx942": (64, MFMA),
    "gfx1030": (32, PACKED_DOT),
    "gfx1100": (32, WMMA),
    "gfx1151": (32, WMMA),
    "gfx1201": (32, WMMA),
}


def generate(folder, target, precision):
    graph = load_model(folder / MODEL_FILE).graph
    return generate_kernels(graph, target, CompileOptions(fp16_enable=precision == "float16"))


def atom_of(source):
    """That of a GEMM, convolution or attention kernel, and None for any other."""
    found = re.search(r"\b(?:Gemm|Attention)<\w+, ([^,]+),", source.body)
    return found and found[1]


def check_kernels(folder, arch, precision):
    target = require_target(arch)
    sources = generate(folder, target, precision)
    images = build_kernels(sources, target).images
    listings = functools.cache(disassemble)

    wave_size, instructions = CARDS[arch]
    assert any(map(atom_of, sources))
    for source, image in zip(sources, images, strict=True):
        assert read_resources(image)[source.symbol].wave_size == wave_size
        if atom_of(source):
            assert any(re.match(instructions[precision], line) for line in listings(image)[source.symbol]), source.body


def test_minilm_uses_wmma_on_a_radeon(zoo_folder):
    check_kernels(zoo_folder("minilm"), "gfx1100", "float16")


@pytest.mark.parametrize(
    "precision", [pytest.param("float32", marks=pytest.mark.full), pytest.param("float16", marks=pytest.mark.ci)]
)
@pytest.mark.parametrize("arch", CARDS)
@pytest.mark.parametrize("name", MODELS)
def test_kernels_build_and_use_the_matrix_unit(name, arch, precision, zoo_folder):
    check_kernels(zoo_folder(name), arch, precision)


@pytest.mark.parametrize(("arch", "wave_size"), [("gfx942", 64), ("gfx1100", 32)])
@pytest.mark.parametrize("name", by_speed("quick", "slow"))
def test_the_other_models_build(name, arch, wave_size, zoo_folder):
    target = require_target(arch)
    sources = generate(zoo_folder(name), target, "float32")
    built = zip(sources, build_kernels(sources, target).images, strict=True)
    assert {read_resources(image)[source.symbol].wave_size for source, image in built} == {wave_size}


@pytest.mark.ci
@pytest.mark.parametrize(
    ("arch", "atom"),
    [("gfx942", "MfmaHalf"), ("gfx1030", "DotHalf"), ("gfx1100", "WmmaHalf"), ("gfx1201", "WmmaHalf")],
)
@pytest.mark.parametrize("name", MODELS)
def test_with_fp16_enable_the_emulated_device_multiplies_on_the_half_atom(name, arch, atom, zoo_folder):
    sources = generate(zoo_folder(name), find_target(f"emulated-{arch}"), "float16")
    assert set(map(atom_of, sources)) - {None} == {atom}
