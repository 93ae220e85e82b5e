"""The quick zoo, random graphs and ONNX's own operator tests, through stock onnxruntime."""

from collections import Counter

import pytest

from rocm_ep._plugin.library import count_launches
from rocm_ep._tools.conformance.cases import load_cases
from rocm_ep._tools.conformance.plugin import judge_through_plugin
from rocm_ep._tools.conformance.suite import run_cases
from rocm_ep._tools.conformance.verdicts import Grade
from rocm_ep._tools.zoo.catalogue import MODEL_FILE, find_model
from rocm_ep._tools.zoo.trial import ZooTrial
from tests.support.random_graphs import RandomGraph
from tests.support.zoo import THOROUGH

pytestmark = pytest.mark.host_code


@pytest.mark.ci
@pytest.mark.parametrize("name", THOROUGH)
def test_a_zoo_model_runs_wholly_on_the_gpu(plugin, zoo_folder, name):
    model, folder, before = find_model(name), zoo_folder(name), count_launches()
    trial = ZooTrial(model, folder, plugin.open(folder / MODEL_FILE))
    example, other = trial.run(), trial.run(model.feeds.sweep[0])
    assert max(example.error, other.error) <= model.tolerance["float32"]
    assert model.feeds.expect in "\n".join(example.result)
    assert count_launches() > before


@pytest.mark.full
@pytest.mark.parametrize("seed", range(100, 115))
def test_a_random_graph_survives_onnxruntimes_rewrites(plugin, device, seed):
    RandomGraph(seed, steps=20).check(device, plugin.open)


@pytest.mark.parametrize(
    "step",
    [pytest.param(50, marks=pytest.mark.ci), pytest.param(1, marks=[pytest.mark.full, pytest.mark.timeout(7200)])],
)
def test_conformance(device, step):
    """A case that fails in our own session too is the compiler's to answer for, and its tests list those."""
    cases = load_cases()[::step]
    results = run_cases(cases, device.provider, device.options, judge=judge_through_plugin)
    failed = {result.name: result for result in results if result.verdict.is_worse_than(Grade.REFUSED)}
    for own in run_cases([case for case in cases if case.name in failed], device.provider, device.options):
        assert not failed[own.name].verdict.is_worse_than(own.verdict), failed[own.name]
    counts = Counter(result.verdict for result in results)
    assert counts[Grade.GPU] >= 0.6 * len(results), counts
