"""GroupNorm and InstanceNorm between convolutions."""

import numpy as np
import pytest

from rocm_ep._compiler.selection.criteria import Criteria
from tests.support.operators import Builder, in_float32, known, noise
from tests.support.stages import draft

CHANNELS, GROUPS = 40, 4


def as_exported(model, x, dtype):
    merged = model.Reshape(x, [0, GROUPS, -1])
    normal = model.InstanceNormalization(merged, noise(GROUPS, dtype=dtype), noise(GROUPS, dtype=dtype, seed=1))
    return model.Mul(model.Reshape(normal, model.Shape(x)), noise(CHANNELS, 1, 1, dtype=dtype))


def spelled_out(model, x, dtype):
    merged = model.Reshape(x, [0, GROUPS, -1])
    centred = model.Sub(merged, model.ReduceMean(merged, [2]))
    deviation = model.Sqrt(model.Add(model.ReduceMean(model.Mul(centred, centred), [2]), dtype(1e-3)))
    return model.Reshape(model.Div(centred, deviation), model.Shape(x))


def as_one_node(model, x, dtype):
    return model.GroupNormalization(x, *noise(2, CHANNELS, dtype=dtype), num_groups=GROUPS)


def for_each_channel(model, x, dtype):
    return model.InstanceNormalization(x, *noise(2, CHANNELS, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("normalise", [as_exported, spelled_out, as_one_node, for_each_channel])
def test_channels_stay_last_and_the_image_is_read_twice(device, normalise, dtype):
    model = Builder()
    x = model.input(noise(2, 8, 13, 21, dtype=dtype), free=[0, 2, 3])
    normal = normalise(model, model.Conv(x, noise(CHANNELS, 8, 1, 1, dtype=dtype)), dtype)
    y = model.Conv(model.Relu(normal), noise(8, CHANNELS, 1, 1, dtype=dtype))
    _, _, *groups, _ = draft(model.proto(y)).variants[0].schedule.groups()
    assert [type(group.primitive).__name__ for group in groups] == ["PartSums", "Moments", "Map"]
    assert [tensor.order for tensor in groups[-1].written] == [groups[-1].root.order]
    sizes = [(1, 8, 2, 1), (1, 8, 190, 170)]
    model.check(device, y, also=[[noise(*size, dtype=dtype)] for size in sizes], reference=in_float32, use_tf32=0)


def test_a_large_mean_or_a_spike_cancels_nothing(device):
    x = noise(1, 3, 200, 200)
    x[0, 0] += 1000
    x[0, 1, 0, 0], x[0, 2] = 300, 7
    wide = x.astype(np.float64)
    expected = (wide - wide.mean((2, 3), keepdims=True)) / np.sqrt(wide.var((2, 3), keepdims=True) + 1e-5)
    model = Builder()
    y = model.InstanceNormalization(model.input(x), np.ones(3, np.float32), np.zeros(3, np.float32))
    # float32 holds the first mean only to 3e-5, which moves all of its channel alike.
    spread = model.Sub(y, model.Slice(y, [9, 9], [10, 10], [2, 3]))
    model.check(device, spread, reference=known((expected - expected[..., 9:10, 9:10]).astype(np.float32)))


@pytest.mark.full
@pytest.mark.parametrize(("dtype", "channels"), [(np.float16, 136), (np.float32, 72)])
def test_a_convolution_takes_the_sums_where_its_tiles_are_whole_parts(device, monkeypatch, dtype, channels):
    monkeypatch.setattr(Criteria, "units_to_fill", 0)  # so that a small image gets large tiles
    model = Builder()
    x = model.Transpose(model.input(noise(2, 16, 16, 32, dtype=dtype), free=[0, 1, 2]), perm=[0, 3, 1, 2])
    weights, bias = noise(channels, 32, 1, 1, dtype=dtype) / dtype(6), noise(channels, dtype=dtype) * dtype(3)
    y = model.GroupNormalization(model.Conv(x, weights, bias), *noise(2, channels, dtype=dtype), num_groups=GROUPS)
    sizes = [(1, 23, 19, 32), (1, 3, 43, 32), (3, 23, 19, 32), (1, 2, 1, 32)]
    feeds = [[noise(*size, dtype=dtype)] for size in sizes]
    session = model.check(device, y, also=feeds, reference=in_float32, use_tf32=0)
    launches = []
    for [array] in feeds:
        session.run(None, {"x0": array})
        launches.append(session.get_stats()["launches"])
    assert launches == [3, 3, 4, 4]


@pytest.mark.full
def test_partial_sums_share_memory_only_in_turn(device, monkeypatch):
    monkeypatch.setattr(Criteria, "units_to_fill", 0)
    model = Builder()
    x = model.Transpose(model.input(noise(1, 16, 16, CHANNELS), free=[1]), perm=[0, 3, 1, 2])
    weights = [noise(CHANNELS, CHANNELS, 1, 1, seed=seed) / np.float32(6) for seed in range(3)]
    side_by_side = [model.Conv(x, w) for w in weights[:2]]
    both = model.Add(*(as_one_node(model, y, np.float32) for y in side_by_side))
    y = as_one_node(model, model.Conv(both, weights[2]), np.float32)
    schedule = draft(model.proto(y), use_tf32=False).variants[0].schedule
    assert (sum(group.tally is not None for group in schedule.groups()), len(schedule.lodgers)) == (3, 2)
    model.check(device, y, also=[[noise(1, 37, 16, CHANNELS)]], use_tf32=0)
