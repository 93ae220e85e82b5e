"""The pieces of a Concat are made in their places."""

import numpy as np
import pytest

from rocm_ep._compiler.primitives.tensor import Map
from tests.support.operators import Builder, in_float32, noise
from tests.support.stages import draft

CHANNELS = 8


def conv(model, x, channels=CHANNELS, filters=CHANNELS, dtype=np.float32):
    weights = noise(filters, channels, 1, 1, dtype=dtype, seed=len(model.nodes)) / dtype(channels**0.5)
    return model.Relu(model.Conv(x, weights))


def image(model, dtype=np.float32):
    return model.Transpose(model.input(noise(2, 5, 7, CHANNELS, dtype=dtype), free=[0, 1, 2]), perm=[0, 3, 1, 2])


def split_and_joined(model, x, dtype):
    """As in YOLO's blocks."""
    parts = model.Split(conv(model, x, filters=16, dtype=dtype), axis=1, num_outputs=2, outputs=2)
    for _ in range(2):
        parts.append(model.Add(parts[-1], conv(model, parts[-1], dtype=dtype)))
    return model.Concat(*parts, axis=1), 32


def pooled_pyramid(model, x, dtype):
    parts = [conv(model, x, dtype=dtype)]
    for _ in range(2):
        parts.append(model.MaxPool(parts[-1], kernel_shape=[3, 3], pads=[1] * 4))
    return model.Concat(*parts, axis=1), 24


def chain(model, x, dtype):
    x = conv(model, x, dtype=dtype)
    for channels in (8, 16, 24):
        x = model.Concat(conv(model, x, channels, dtype=dtype), x, axis=1)
    return x, 32


def dense_block(model, x, dtype):
    parts = [conv(model, x, dtype=dtype)]
    for channels in (8, 16, 24):
        parts.append(conv(model, model.Concat(*parts, axis=1), channels, dtype=dtype))
    return model.Concat(*parts, axis=1), 32


def in_two_joins(model, x, dtype):
    x = conv(model, conv(model, x, filters=64, dtype=dtype), 64, dtype=dtype)  # the peak, which leaves room later
    a, b = conv(model, x, dtype=dtype), conv(model, x, dtype=dtype)
    return model.Concat(conv(model, model.Concat(a, b, a, axis=1), 24, dtype=dtype), a, axis=1), 16


def pointwise_groups(model, *outputs, **options):
    groups = draft(model.proto(*outputs), **options).variants[0].schedule.groups()
    return [group for group in groups if isinstance(group.primitive, Map)]


@pytest.mark.host_code
@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "build",
    [
        pooled_pyramid,
        *(pytest.param(f, marks=pytest.mark.full) for f in (split_and_joined, chain, dense_block, in_two_joins)),
    ],
)
def test_nothing_is_copied(device, build, dtype):
    model = Builder()
    y = conv(model, *build(model, image(model, dtype), dtype), dtype=dtype)
    assert pointwise_groups(model, y) == []
    sizes = [(1, 9, 3, CHANNELS), (0, 2, 2, CHANNELS)]
    model.check(device, y, also=[[noise(*size, dtype=dtype)] for size in sizes], reference=in_float32, use_tf32=0)


@pytest.mark.full
def test_the_levels_of_a_detector_go_straight_to_its_output(device):
    model = Builder()
    levels = [model.Concat(conv(model, x), conv(model, x), axis=1) for x in (image(model), image(model))]
    y = model.Transpose(model.Concat(*(model.Reshape(level, [0, 16, -1]) for level in levels), axis=2), perm=[0, 2, 1])
    assert pointwise_groups(model, y) == []
    model.check(device, y, also=[[noise(1, 3, 2, CHANNELS), noise(1, 1, 9, CHANNELS)]], use_tf32=0)


@pytest.mark.host_code
def test_only_what_is_given_is_copied(device):
    model = Builder()
    given, x = model.input(noise(3, 8), free=[0]), model.input(noise(2, 8), free=[0])
    made = model.Softmax(x)
    y = model.Concat(given, made, axis=0)
    [copy] = pointwise_groups(model, y, made)
    assert len(set(copy.reads)) == 1
    model.check(device, y, made, also=[[noise(0, 8), noise(4, 8)], [noise(5, 8), noise(0, 8)]])


def test_a_piece_stays_out_if_the_whole_would_raise_the_peak():
    def copies(filters_between):
        model = Builder()
        skip = conv(model, image(model))
        inner = conv(model, conv(model, conv(model, skip), filters=filters_between), filters_between)
        return len(pointwise_groups(model, conv(model, model.Concat(conv(model, inner), skip, axis=1), 16)))

    assert (copies(8), copies(64)) == (0, 1)


def test_pieces_that_would_lose_their_vectors_are_copied():
    model = Builder()
    x = image(model)
    joined = model.Concat(conv(model, x, filters=3), conv(model, x), axis=1)
    assert len(pointwise_groups(model, conv(model, joined, 11))) == 1


@pytest.mark.full
def test_a_piece_outlives_an_update_of_the_whole_and_a_loop_that_carries_it(device):
    model = Builder(opset=24)
    x = model.input(noise(1, 4, 8))
    a, b, c = model.Softmax(x), model.LogSoftmax(x), model.Softmax(x, axis=1)
    updated = model.TensorScatter(model.Concat(a, b, axis=1), model.input(noise(1, 3, 8)), model.input(np.array([2])))
    body = model.body()
    _, proceeds, state = body.parameter(np.int64, ()), body.parameter(bool, ()), body.parameter(np.float32)
    graph = body.graph(proceeds, body.Softmax(state, axis=1))
    carried = model.Loop(model.input(3), np.True_, model.Concat(c, b, axis=1), body=graph)
    late = [model.Add(model.ReduceSum(model.Add(updated, carried)), piece) for piece in (a, b, c)]
    model.check(device, updated, carried, *late)


@pytest.mark.full
@pytest.mark.parametrize("build", [split_and_joined, chain, dense_block])
def test_pieces_and_whole_may_differ_in_what_fp16_enable_narrows(device, build):
    model = Builder()
    y = conv(model, *build(model, image(model), np.float32))
    assert pointwise_groups(model, y, fp16_enable=True) == []
    model.check(device, y, fp16_enable=1)
