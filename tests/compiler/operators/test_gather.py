"""An index is checked only if there is an element that it stands for."""

import numpy as np
import pytest
from onnx import numpy_helper

import rocm_ep
from tests.support.operators import Builder, noise

pytestmark = pytest.mark.host_code


def filled(model, shape, value):
    """Indices whose value the compiler knows, though not their number."""
    return model.ConstantOfShape(shape, value=numpy_helper.from_array(np.int64([value])))


@pytest.mark.parametrize("free", [(), [0]], ids=["fixed", "free"])
def test_no_index_is_out_of_range_where_there_are_none(device, free):
    model = Builder()
    x = model.input(noise(0, 4), free)
    rows, column = model.Shape(x, end=1), model.Concat(model.Shape(x, end=1), [1], axis=0)
    model.check(
        device,
        model.Gather(x, filled(model, rows, 0)),
        model.Gather(x, np.int64([])),
        model.Gather(noise(0, 2), np.int64([])),
        model.Concat(model.Gather(x, filled(model, rows, -2)), noise(1, 4), axis=0),
        model.GatherElements(x, filled(model, column, 1)),
        model.GatherND(x, filled(model, column, -1)),
        model.ScatterND(x, filled(model, column, 1), x, reduction="add"),
        model.ScatterElements(x, filled(model, model.Shape(x), 1), x),
        model.RoiAlign(model.Unsqueeze(x, [1, 2]), model.Abs(x), filled(model, rows, 1), sampling_ratio=1),
        also=[[noise(3, 4)]] if free else [],
    )


def test_a_known_index_is_checked_once_it_is_used(device):
    model = Builder()
    x = model.input(noise(0, 4), free=[0])
    session = model.check(device, model.Gather(x, filled(model, model.Shape(x, end=1), 2)), also=[[noise(3, 4)]])
    with pytest.raises(rocm_ep.Error, match="index 2 is out of range for size 2"):
        session.run(None, {x: noise(2, 4)})
