"""An index out of range is reported, and never reaches memory: the far ones would fault if they did."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import noise
from tests.support.small_models import assert_runs_as_reference, no_fallback, on_device

pytestmark = pytest.mark.host_code

# Each has indices of its own, so that one model serves all.
NODES = {
    "Gather": ("x, {}", (2,)),
    "GatherElements": ("x, {}", (2, 3)),
    "GatherND": ("x, {}", (2, 1)),
    "ScatterElements": ("x, {}, u", (2, 3)),
    "ScatterND": ("x, {}, u", (2, 1)),
}
INPUTS = ", ".join(f"int64{list(shape)} i{op}" for op, (_, shape) in NODES.items())
BODY = "\n".join(f"[{op}] y{op} = {op}({inputs.format(f'i{op}')})" for op, (inputs, _) in NODES.items())
MODEL = f"g (float[n, 3] x, float[2, 3] u, {INPUTS}) => ({', '.join(f'y{op}' for op in NODES)}) {{ {BODY} }}"


def test_each_operator_names_itself_and_the_session_goes_on(device):
    session = on_device(MODEL, device, no_fallback())
    good = {"x": noise(5, 3), "u": noise(2, 3)}
    good |= {f"i{op}": np.repeat([4, -5], np.prod(shape) // 2).reshape(shape) for op, (_, shape) in NODES.items()}
    for op in NODES:
        for index in (5, -6, 2**31, 2**32, -(2**40), 2**63 - 1, -(2**63)):
            bad = good[f"i{op}"].copy()
            bad.flat[-1] = index
            with pytest.raises(rocm_ep.Error, match=f"'{op}'.*(range|outside)"):
                session.run(None, good | {f"i{op}": bad})
        assert_runs_as_reference(session, MODEL, good)
