"""What ONNX Runtime accepts in Concat, Slice, Split and Pad beyond the specification."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, gpu_session, noise

pytestmark = pytest.mark.host_code


def arrays(*shapes):
    return [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]


def test_concat_skips_a_piece_with_no_length_whatever_its_other_sizes(device):
    model = Builder()
    y = model.Concat(*(model.input(x, free=True) for x in arrays((3, 2), (3, 1), (3, 4))), axis=1)
    also = [
        arrays((1, 0), (3, 2), (3, 1)),
        arrays((3, 2), (7, 0), (3, 1)),
        arrays((3, 2), (3, 1), (0, 0)),
        arrays((1, 0), (5, 0), (3, 2)),
        arrays((1, 0), (5, 0), (3, 0)),
        arrays((0, 2), (5, 0), (0, 1)),
    ]
    session = model.check(device, y, model.Add(y, model.ReduceSum(y, [1])), also=also)
    for invalid in (arrays((1, 0), (3, 2), (4, 1)), arrays((4, 2), (3, 0), (3, 1)), arrays((0, 2), (3, 1), (3, 1))):
        with pytest.raises(rocm_ep.Error, match=r"Concat node .* sizes \d and \d differ"):
            session.run(None, dict(zip(model.feeds, invalid, strict=True)))


def test_an_empty_cache_may_have_another_batch(device):
    model = Builder()
    past, new = (model.input(x, free=[0, 2]) for x in arrays((1, 2, 0, 4), (3, 2, 5, 4)))
    joins = [model.Concat(past, new, axis=2), model.Concat(past, noise(3, 2, 1, 4), axis=2)]
    model.check(device, *joins, model.Concat(*[past, new] * 9, axis=2), also=[arrays((3, 2, 6, 4), (3, 2, 1, 4))])


def test_concat_skips_a_piece_that_data_leaves_empty(device):
    model = Builder()
    x, chosen = model.input(noise(4, 3), free=True), model.input(np.zeros(4, bool), free=True)
    y = model.Concat(model.Compress(x, chosen, axis=0), model.input(noise(2, 5), free=True), axis=0)
    model.check(device, y, also=[[noise(4, 5), np.arange(4) > 1, noise(2, 5)]])


def test_a_piece_of_a_higher_rank_must_have_no_length(device):
    model = Builder()
    y = model.Concat(*map(model.input, arrays((2, 3), (0, 1, 1))), axis=0)
    for value in model.inputs:
        value.type.tensor_type.ClearField("shape")
    session = model.check(device, y)
    with pytest.raises(rocm_ep.Error, match="ranks 3 and 2 differ"):
        session.run(None, {"x0": noise(2, 3), "x1": noise(1, 3, 1)})


def test_the_largest_integer_is_no_end_for_a_slice_in_either_direction(device):
    model = Builder()
    x, end, step = model.input(noise(2, 5), free=[1]), model.input([2**63 - 1]), model.input([-2])
    ends = (2**31 - 2, 2**31 - 1, 2**31, 2**63 - 2, 2**63 - 1, -(2**63))
    outputs = [model.Slice(x, [-2], [fixed], [1], way) for fixed in ends for way in ([-1], [1], step)]
    given = [(5, fixed, way) for fixed in ends for way in (-1, 2)] + [(size, 2**31 - 1, -1) for size in (0, 1)]
    also = [[noise(2, size), np.int64([fixed]), np.int64([way])] for size, fixed, way in given]
    model.check(device, *outputs, model.Slice(x, [-2], end, [1], step), also=also)


@pytest.mark.parametrize("mode", ["edge", "reflect"])
def test_an_empty_axis_may_be_padded_if_it_stays_empty(device, mode):
    model = Builder()
    y = model.Pad(model.input(noise(0, 3), free=True), model.input([1, 1, -1, 1]), mode=mode)
    session = model.check(device, y, also=[[noise(4, 3), np.int64([1, 1, -1, 1])]])
    with pytest.raises(rocm_ep.Error, match="no elements to pad with"):
        session.run(None, {"x0": noise(0, 3), "x1": np.int64([1, 0, 0, 0])})


def test_pad_takes_a_row_of_pads_and_the_last_pads_of_an_axis(device):
    model = Builder()
    x, pads, axes = model.input(noise(2, 3), free=True), model.input([1, 3, 2, 0]), model.input([1, -1])
    model.check(device, model.Pad(x, pads, None, axes), also=[[noise(2, 3), np.int64([1, 3, 2, 0]), np.int64([1, 0])]])
    model = Builder()
    y = model.Pad(model.input(noise(2, 3), free=True), model.input([[1, 0, 0, 2]]))
    [padded] = gpu_session(model.proto(y), device).run(None, model.feeds)
    np.testing.assert_array_equal(padded, np.pad(noise(2, 3), [(1, 0), (0, 2)]))


def test_split_with_no_lengths_is_even_and_may_have_nothing_to_share(device):
    model = Builder()
    x = model.input(noise(4), free=True)
    halves = model.Split(x, model.input(np.int64([])), outputs=2)
    model.check(device, *halves, *model.Split(x, num_outputs=4, outputs=4), also=[[noise(0), np.int64([])]])
