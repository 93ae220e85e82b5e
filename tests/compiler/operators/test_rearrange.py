"""Tile, DepthToSpace, SpaceToDepth and ReverseSequence."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, noise

pytestmark = pytest.mark.host_code


def test_blocks_and_tiles_of_free_sizes(device):
    model = Builder()
    x, repeats = model.input(noise(2, 18, 3, 6), free=[0, 2, 3]), model.input([1, 1, 3, 2])
    outputs = [model.DepthToSpace(x, blocksize=3, mode=mode) for mode in ("DCR", "CRD")]
    outputs += model.SpaceToDepth(x, blocksize=3), model.Tile(x, repeats)
    also = [[noise(1, 18, 6, 3), np.array([2, 1, 0, 1])], [noise(0, 18, 3, 3), np.array([2, 2, 1, 1])]]
    session = model.check(device, *outputs, also=also)
    with pytest.raises(rocm_ep.Error, match="not a multiple of 3"):
        session.run(None, model.feeds | {x: noise(1, 18, 4, 3)})


def test_sequences_of_any_length_are_reversed(device):
    model = Builder(10)
    x, lengths = model.input(noise(4, 4, 2, dtype=np.uint8), free=True), model.input([4, 0, 1, 3], free=True)
    outputs = model.ReverseSequence(x, lengths), model.ReverseSequence(x, lengths, batch_axis=0, time_axis=1)
    session = model.check(device, *outputs, also=[[noise(1, 1, 1, dtype=np.uint8), np.array([1])]])
    with pytest.raises(rocm_ep.Error, match="out of range"):
        session.run(None, model.feeds | {lengths: np.array([5, 0, 1, 3])})
