import json
from pathlib import Path

import numpy as np
import pytest

import rocm_ep
from rocm_ep._runtime.profile.summary import summarise
from tests.support.small_models import on_device

pytestmark = pytest.mark.host_code

TWINS = """g (float[4, 8] x, bool c, int64 turns) => (float[4, 8] y) {
    y = Loop(turns, "", x) <body = b (int64 i, bool go, float[4, 8] v) => (bool on, float[4, 8] w) {
        on = Identity(go)
        w = If(c) <
            then_branch = t () => (float[4, 8] r) { [twin] r = Softmax(v) },
            else_branch = e () => (float[4, 8] r) { [twin] r = Softmax(v) }
        >
    }>
}"""


def test_inner_nodes_are_named_and_those_of_sibling_branches_kept_apart(device, tmp_path):
    options = rocm_ep.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = on_device(TWINS, device, options)
    for condition in (True, False):
        session.run(None, {"x": np.ones((4, 8), np.float32), "c": np.array(condition), "turns": np.array(3)})
    rows = summarise(json.loads(Path(session.end_profiling()).read_text())).rows
    assert sorted((row.subgraphs, row.operators, row.launches) for row in rows if row.nodes == ("twin",)) == [
        (("0/body/1/else_branch",), "Softmax", 3),
        (("0/body/1/then_branch",), "Softmax", 3),
    ]
