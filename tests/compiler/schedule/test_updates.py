"""An update changes its tensor in place wherever nothing else needs the old one, and never where something does."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, assert_close, gpu_session, known, noise
from tests.support.stages import texts

CACHE, NEW, STARTS = noise(2, 3, 40, 8), noise(2, 3, 2, 8), np.array([5, 38])


def written(cache, new=NEW, starts=STARTS):
    result = cache.copy()
    for item, start in enumerate(starts):
        result[item, :, start : start + new.shape[2]] = new[item]
    return result


def inputs():
    model = Builder(opset=24)
    return model, model.input(CACHE, free=[2]), model.input(NEW, free=[2]), model.input(STARTS)


def copies(proto):
    return [line.strip() for line in texts(proto)["4-schedule.txt"].splitlines() if "copy" in line]


def run_sharing(session, feeds, output):
    """Binds that output to the first input's memory. Gives all the outputs, and the number of launches."""
    binding = session.io_binding()
    values = {name: rocm_ep.OrtValue.ortvalue_from_numpy(array, "cuda", 0) for name, array in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for item in session.get_outputs():
        if item.name == output:
            binding.bind_ortvalue_output(output, values["x0"])
        else:
            binding.bind_output(item.name)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu(), session.get_stats()["launches"]


def test_a_cache_that_is_bound_to_its_output_is_not_copied(device):
    model, cache, new, starts = inputs()
    y = model.TensorScatter(cache, new, starts)
    total = model.ReduceSum(y, [2])
    session = model.check(device, y, total, reference=known(written(CACHE), written(CACHE).sum(2, keepdims=True)))
    apart = session.get_stats()["launches"]
    (result, sums), launches = run_sharing(session, model.feeds, y)
    assert_close(result, written(CACHE))
    assert_close(sums, written(CACHE).sum(2, keepdims=True))
    assert launches == apart - 1


def test_a_chain_of_updates_shares_one_buffer(device):
    model, cache, new, starts = inputs()
    y = model.TensorScatter(model.TensorScatter(cache, new, starts), model.Neg(new), model.Sub(starts, [1]))
    (result,), launches = run_sharing(gpu_session(model.proto(y), device), model.feeds, y)
    assert_close(result, written(written(CACHE), -NEW, STARTS - 1))
    assert launches <= 3
    assert len(copies(model.proto(y))) == 1


def test_a_cache_that_is_read_afterwards_keeps_its_old_values(device):
    model, cache, new, starts = inputs()
    y = model.TensorScatter(cache, new, starts)
    change = model.Sub(y, cache)
    assert "unless" not in copies(model.proto(y, change))[0]
    (result, difference), _ = run_sharing(gpu_session(model.proto(y, change), device), model.feeds, y)
    assert_close(result, written(CACHE))
    assert_close(difference, written(CACHE) - CACHE)


def test_an_update_that_reads_its_own_cache_does_not_overtake_itself(device):
    model, cache, _, _ = inputs()
    y = model.TensorScatter(cache, model.Slice(cache, [0], [39], [2]), [1, 1])
    (result,), _ = run_sharing(gpu_session(model.proto(y), device), model.feeds, y)
    assert_close(result, written(CACHE, CACHE[:, :, :39], [1, 1]))


def test_an_intermediate_tensor_is_made_in_the_updates_memory(device):
    model, cache, new, starts = inputs()
    y = model.Abs(model.TensorScatter(model.Neg(cache), new, starts))
    assert copies(model.proto(y)) == []
    model.check(device, y, reference=known(abs(written(-CACHE))))


def test_two_updates_of_one_tensor_and_a_constant_stay_apart(device):
    model, cache, new, starts = inputs()
    first = model.TensorScatter(cache, new, starts)
    outputs = [first, *(model.TensorScatter(x, model.Neg(new)) for x in (first, cache, CACHE)), model.Identity(first)]
    expected = [written(CACHE), *(written(x, -NEW, [0, 0]) for x in (written(CACHE), CACHE, CACHE)), written(CACHE)]
    session = model.check(device, *outputs, also=[list(model.feeds.values())], reference=known(*expected))
    for shared in outputs[:3]:
        for actual, wanted in zip(run_sharing(session, model.feeds, shared)[0], expected, strict=True):
            assert_close(actual, wanted)


def test_a_loop_updates_what_it_carries_and_leaves_what_it_captures(device):
    model, cache, new, starts = inputs()
    body = model.body()
    turn, again, carried = body.parameter(np.int64, []), body.parameter(bool, []), body.parameter(np.float32)
    changed, fresh = (body.TensorScatter(x, new, body.Sub(starts, turn)) for x in (carried, cache))
    last, each = model.Loop(np.array(3), None, cache, body=body.graph(again, changed, fresh), outputs=2)
    expected = written(written(written(CACHE), NEW, STARTS - 1), NEW, STARTS - 2)
    model.check(device, last, each, reference=known(expected, [written(CACHE, NEW, STARTS - i) for i in range(3)]))


def test_a_write_past_the_end_is_an_error_and_touches_nothing(device):
    model, cache, new, starts = inputs()
    y = model.TensorScatter(cache, new, starts)
    session, value = gpu_session(model.proto(y), device), rocm_ep.OrtValue.ortvalue_from_numpy(CACHE, "cuda", 0)
    binding = session.io_binding()
    binding.bind_ortvalue_input(cache, value)
    binding.bind_cpu_input(new, NEW)
    binding.bind_cpu_input(starts, np.array([39, -1]))
    binding.bind_ortvalue_output(y, value)
    with pytest.raises(rocm_ep.Error, match="write index is out of range"):
        session.run_with_iobinding(binding)
    assert_close(value.numpy(), CACHE)


def test_a_cache_that_a_gemm_reads_keeps_its_type_under_fp16_enable(device):
    model, cache, new, starts = inputs()
    y, weights = model.TensorScatter(cache, new, starts), noise(8, 16)
    reference = known(written(CACHE), written(CACHE) @ weights)
    session = model.check(device, y, model.MatMul(y, weights), reference=reference, fp16_enable=1)
    np.testing.assert_array_equal(session.run([y], model.feeds)[0], written(CACHE))
