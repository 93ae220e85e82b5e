import onnx
import pytest

from rocm_ep._base.errors import InputError
from rocm_ep._runtime.registry import open_provider
from rocm_ep._tools.bench.problems import LoadedProblem, Problem
from rocm_ep._tools.bench.roofline import Peaks
from rocm_ep._tools.bench.sweep import Limits, find_families, sweep

PRODUCT = Problem("(float[free5, 8] x, float[8, 3] w) => (float[free5, 3] y) { y = MatMul(x, w) }")
LOOKUP = Problem("(float[90, 2] table, int64[7] below90) => (float[7, 2] y) { y = Gather(table, below90) }")
LIMITS = Limits(Peaks({"float32": 1e6}, 1e7), launch_microseconds=2)


def test_every_problem_declares_the_shapes_that_it_makes():
    """They count towards its floor."""
    for problems in find_families([]).values():
        for problem in problems.values():
            model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g ' + problem.text)
            onnx.checker.check_model(model, full_check=True)


def test_an_unknown_family_is_refused():
    assert list(find_families(["sort"])) == ["sort"]
    with pytest.raises(InputError, match=r"no family 'sorts'.* sort,"):
        find_families(["sorts"])


@pytest.mark.host_code
def test_a_row_has_its_floor_and_no_time_if_it_is_wrong(device, monkeypatch):
    provider = open_provider(device.provider)
    product, lookup = sweep(provider, {"some": {"product": PRODUCT, "lookup": LOOKUP}}, LIMITS)
    assert product.floor_microseconds == pytest.approx(2 + 2 * 5 * 8 * 3)
    assert lookup.floor_microseconds == pytest.approx(2 + (7 * 8 + 14 * 4) / 10)
    assert (lookup.failure, [name.partition("_")[0] for name, _ in lookup.kernels]) == (None, ["pointwise"])

    outputs = LoadedProblem.outputs
    monkeypatch.setattr(LoadedProblem, "outputs", lambda self: [-y for y in outputs(self)])
    (wrong,) = sweep(provider, {"some": {"lookup": LOOKUP}}, LIMITS)
    assert wrong.failure
    assert not wrong.microseconds
