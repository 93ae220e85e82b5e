import json
from pathlib import Path

import numpy as np
import pytest

import rocm_ep
from rocm_ep._base.targets import find_target
from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._runtime.partition import CPU, assign, split
from rocm_ep._runtime.partition.exclusions import write_list
from tests.support.hostile_names import PLAIN, with_hostile_names
from tests.support.operators import noise
from tests.support.small_models import assert_runs_as_reference, on_device, parse


def kernels_of(model, target):
    graph = load_model(model).typed
    choices = assign(graph, {"gpu": lambda graph: [node.domain or None for node in graph.nodes]})
    parts = [part.graph for part in split(graph, choices) if part.provider != CPU]
    return [kernel for part in parts for kernel in generate_kernels(part, target, CompileOptions(), complete=True)]


@pytest.mark.parametrize("arch", ["gfx942", "sm_90"])
def test_names_change_nothing_in_kernels(arch):
    plain, hostile = (kernels_of(model, find_target(arch)) for model in (parse(PLAIN), with_hostile_names()[0]))
    assert len(plain) >= 2
    assert hostile == plain


def test_names_come_back_whole_in_errors_options_and_profiles(device, tmp_path):
    model, renamed = with_hostile_names()
    options = rocm_ep.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = on_device(model, device, options, cpu_nodes=write_list([renamed["tanh"]]))
    assert [item.node for item in session.get_placement() if item.reason] == [renamed["scale"], renamed["tanh"]]
    feeds = {renamed["x"]: noise(3, 8), renamed["ids"]: np.array([2, 0])}
    assert_runs_as_reference(session, model, feeds)
    with pytest.raises(rocm_ep.Error) as caught:
        session.run(None, feeds | {renamed["ids"]: np.array([3])})
    assert repr(renamed["gather"]) in str(caught.value)
    events = json.loads(Path(session.end_profiling()).read_text())
    traced = {name for event in events for name in event["args"].get("nodes", ())}
    assert traced == {node.name for node in model.graph.node}
