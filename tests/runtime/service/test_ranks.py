import numpy as np
import pytest

from rocm_ep._base.errors import NeedsInputShapesError
from rocm_ep._graph.load import load_model
from rocm_ep._runtime.service import compile_for_inputs, fits
from tests.support.small_models import parse

TEXT = "g (float[n, 3] x, int64[k] s) => (y) { y = Reshape(x, s) }"
DTYPES = (np.dtype(np.float32), np.dtype(np.int64))


@pytest.mark.parametrize(
    ("shapes", "refusals", "compiled_for", "others_fit"),
    [
        ([(2, 3), (2,)], 0, [("n", 3), ("k",)], True),
        ([(6,), (2,)], 0, [(None,), ("k",)], True),
        ([(2, 3), (2,)], 1, [("n", 3), (2,)], False),
        ([(6,), (0,)], 1, [(None,), (0,)], False),
    ],
    ids=["as declared", "another rank", "a length", "a length of none"],
)
def test_a_plan_assumes_no_more_than_it_must(shapes, refusals, compiled_for, others_fit):
    attempts = []

    def compile_graph(graph):
        attempts.append(graph)
        if len(attempts) <= refusals:
            raise NeedsInputShapesError
        return [graph.types[name].shape for name in graph.inputs]

    patterns, compiled = compile_for_inputs(load_model(parse(TEXT)).graph, DTYPES, shapes, compile_graph)
    assert compiled == compiled_for
    assert fits(patterns, shapes)
    assert fits(patterns, [tuple(size + 1 for size in shape) for shape in shapes]) == others_fit
    assert not fits(patterns, [(), shapes[1]])
