"""`fp16_enable` stores an operand as float16 only where its other readers can do with that."""

import numpy as np
import pytest

from tests.support.operators import Builder, noise
from tests.support.stages import draft

pytestmark = pytest.mark.host_code


def is_narrowed(model, *outputs):
    schedule = draft(model.proto(*outputs), fp16_enable=True).variants[0].schedule
    return next(schedule.groups()).written[0] in schedule.narrowed


def test_a_residual_connection_shares_the_rounded_operand():
    model = Builder()
    x = model.Neg(model.input(noise(4, 8)))
    assert is_narrowed(model, model.LeakyRelu(model.Add(model.MatMul(x, noise(8, 8)), x)))


def test_a_part_that_is_only_moved_into_another_operand():
    model = Builder()
    x = model.Neg(model.input(noise(4, 16)))
    both = model.Concat(x, model.MatMul(model.Slice(x, [0], [8], [1]), noise(8, 8)), axis=1)
    assert is_narrowed(model, model.MatMul(both, noise(24, 8)))


def test_what_is_no_part_of_an_operand_keeps_its_range(device):
    model = Builder()
    x = model.Neg(model.input(noise(4, 9) * np.float32([1] * 8 + [1e9])))
    features, times = model.Slice(x, [0], [8], [1]), model.Slice(x, [8], [9], [1])
    model.check(device, model.Mul(model.MatMul(features, noise(8, 8)), times), fp16_enable=1)


STEPS = {
    "cast": lambda model, x: model.Cast(x, to=7),
    "position": lambda model, x: model.ArgMax(x, axis=1),
    "after a reduction": lambda model, x: model.Floor(model.ReduceMax(x, [1])),
    "in a later kernel": lambda model, x: model.Floor(model.Add(model.ReduceMax(x, [1]), np.zeros((4, 2), np.float32))),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_step_function_sees_float32(device, step):
    model = Builder()
    x = model.Neg(model.input(np.tile(np.linspace(-2.9997, -2.9999, 8, dtype=np.float32), (4, 1))))
    product = model.MatMul(x, np.zeros((8, 8), np.float32))
    outputs = product, STEPS[step](model, model.Add(x, product) if step == "cast" else x)
    assert not is_narrowed(model, *outputs)
    model.check(device, *outputs, fp16_enable=1)
