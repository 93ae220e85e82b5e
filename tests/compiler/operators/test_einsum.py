import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, assert_close, gpu_session, noise

EQUATIONS = [
    ("bhqd,bhkd->bhqk", (2, 3, 5, 8), (2, 3, 4, 8)),
    ("...ij, ...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("iij,jkl->ki", (3, 3, 4), (4, 2, 5)),
    ("ab,cd,bc->da", (2, 3), (4, 5), (3, 4)),
    ("i,j,->ji", (3,), (4,), ()),
    ("bA", (2, 3)),
    ("ii", (4, 4)),
    ("ij,ij->", (3, 1), (3, 4)),
    ("ij,jk", (2, 0), (0, 3)),
]


def check(device, equations, dtype, *, free=()):
    model, outputs, expected = Builder(), [], []
    for equation, *shapes in equations:
        arrays = [noise(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]
        outputs.append(model.Einsum(*(model.input(array, free) for array in arrays), equation=equation))
        exact = (array.astype(np.float64 if array.dtype.kind == "f" else np.int64) for array in arrays)
        expected.append(np.asarray(np.einsum(equation, *exact)).astype(dtype))
    results = gpu_session(model.proto(*outputs), device).run(None, model.feeds)
    for (equation, *_), actual, wanted in zip(equations, results, expected, strict=True):
        assert_close(actual, wanted, equation)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_equations(device, dtype):
    check(device, EQUATIONS, dtype)


@pytest.mark.full
def test_free_sizes_that_turn_out_to_broadcast(device):
    check(device, EQUATIONS[1:3], np.float32, free=True)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "2 operands"),
        ("ijk", "has 3 axes"),
        ("ii", "a diagonal has sides 2 and 3"),
        ("ij->k", "no input has"),
        ("ij->ii", "twice"),
        ("i.j", "not made of letters"),
    ],
)
def test_bad_equations(device, equation, message):
    model = Builder()
    y = model.Identity(model.Einsum(model.input(noise(2, 3)), equation=equation))
    proto = model.proto(y)
    proto.graph.value_info.add(name=model.nodes[0].output[0]).type.tensor_type.elem_type = 1
    with pytest.raises(rocm_ep.Error, match=message):
        gpu_session(proto, device).run(None, model.feeds)
