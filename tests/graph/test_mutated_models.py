"""Models that parse and are wrong get our error, or a plan. Any other exception fails the test."""

import contextlib
import random

import pytest

import rocm_ep
from rocm_ep._base.targets import find_target
from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.lowering.capability import reasons_to_decline
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from tests.support.mutations import mutate
from tests.support.seed_models import FAMILIES
from tests.support.small_models import CPU, WHOLE, encoded, on_device


@pytest.mark.parametrize("count", [10, pytest.param(300, marks=pytest.mark.full)])
def test_a_wrong_model_gets_our_error_or_a_plan(count):
    planned = 0
    for family in FAMILIES:
        model, chance = family.build()[0], random.Random(family.name)
        for _ in range(count):
            with contextlib.suppress(rocm_ep.Error):
                graph = load_model(mutate(model, chance)).typed
                if not any(reasons_to_decline(graph)):
                    planned += bool(generate_kernels(graph, find_target("gfx1100"), CompileOptions()))
    assert 0 < planned < count * len(FAMILIES)


@pytest.mark.host_code
def test_a_node_that_breaks_the_compiler_is_explained_by_the_cpu_provider(device):
    with pytest.raises(rocm_ep.Error, match=f"(?s){CPU}.*Cast"):
        on_device("g (float[2] x) => (y) { y = Cast<to = -7>(x) }", device)


@pytest.mark.host_code
def test_a_bug_in_the_compiler_hands_over_to_the_cpu(device, monkeypatch):
    monkeypatch.setattr("rocm_ep._compiler.compile_partition", lambda *_, **__: {}["missing"])
    with pytest.warns(UserWarning, match=r"compiler failed with KeyError\('missing'\). Please report it"):
        assert rocm_ep.InferenceSession(encoded(WHOLE), providers=device.providers()).get_providers() == [CPU]
