"""ONNX's own node cases."""

import re
from collections import Counter
from dataclasses import replace

import pytest

from rocm_ep._compiler.options import default_options
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._tools.conformance.kernels import kernels_of
from rocm_ep._tools.conformance.suite import run_cases
from rocm_ep._tools.conformance.verdicts import Grade, judge
from tests.support.compilers import require_target
from tests.support.onnx_cases import cases

# The worst that may become of a case whose name starts so. Any other must pass with no node on the CPU.
ALLOWED = {
    r"bernoulli|training_dropout(_default)?(_mask)?$": Grade.RANDOM,
    r"dft_inverse(_opset19)?$": Grade.INEXACT,
    r"ai_onnx_ml_(tree_ensemble|label_encoder_(string|tensor))": Grade.FALLBACK,
    r"equal_string|regex_|string_|strnormalizer_": Grade.FALLBACK,
    # These take or give a sequence or an optional.
    r"sequence_|split_to_sequence|identity_(opt|sequence)|if_(opt|seq)|loop1[36]_seq": Grade.FALLBACK,
    r"optional_(get_element_(optional|sequence)|has_element_(empty_optional|optional|tensor))": Grade.FALLBACK,
    r"adagrad|adam|(nesterov_)?momentum|image_decoder_": Grade.REFUSED,
    r"flexattention_(causal_mask|prob_mod|relative_positional|score_mod|soft_cap)$": Grade.REFUSED,
}
# Its tokens are lower-cased in a locale that a machine may lack.
NEEDS_A_LOCALE = r"strnormalizer_export_monday_"


def allowed(name):
    patterns = {NEEDS_A_LOCALE: Grade.REFUSED} | ALLOWED
    return next((worst for start, worst in patterns.items() if re.match(f"test_({start})", name)), Grade.GPU)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("arch", "part"),
    [
        pytest.param(arch, part, marks=mark)
        for arch in ("gfx1100", "gfx942")
        for part, mark in (("sample", pytest.mark.ci), ("rest", pytest.mark.full))
    ],
)
def test_no_case_gets_worse(arch, part, monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE", arch)
    results = run_cases(cases(part), "ROCMExecutionProvider", {})
    print(arch, part, dict(Counter(result.verdict.value for result in results)))
    assert len(results) > 100
    assert [result for result in results if result.verdict.is_worse_than(allowed(result.name))] == []


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
@pytest.mark.full
def test_the_kernels_build_with_hiprtc(arch):
    """The tests of spills build the sample."""
    target = require_target(arch)
    sources = list(
        {source for case in cases("rest") for source in kernels_of(case, target, default_options(target.vendor))}
    )
    assert len(sources) > 100
    assert all(image.startswith(b"\x7fELF") for image in build_kernels(sources, target).images)


@pytest.mark.ci
@pytest.mark.host_code
def test_a_wrong_expectation_is_not_excused_by_float64(device):
    (case,) = (case for case in cases("all") if case.name == "test_exp")
    ((inputs, (expected,)),) = case.data
    assert judge(case, device.provider, device.options).verdict is Grade.GPU
    other_model = next(other.model for other in cases("all") if other.name == "test_neg")
    swapped = replace(case, model=other_model, data=((inputs, [expected]),))
    assert judge(swapped, device.provider, device.options).verdict is Grade.WRONG
