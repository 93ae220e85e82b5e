"""If, Loop and Scan run inside one plan, whatever the data."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import rocm_ep
from tests.support.operators import Builder, gpu_session, known, noise

pytestmark = pytest.mark.host_code


def branches(model, then, otherwise):
    """Each function takes a subgraph's builder, and gives its outputs."""
    bodies = model.body(), model.body()
    graphs = (body.graph(*make(body)) for body, make in zip(bodies, (then, otherwise), strict=True))
    return dict(zip(("then_branch", "else_branch"), graphs, strict=True))


def loop_body(model, *carried):
    body = model.body()
    return body, body.parameter(np.int64, ()), body.parameter(bool, ()), *map(body.parameter, carried)


def flags(*values):
    return [np.array(value) for value in values]


def test_nested_branches_differ_in_size_and_compile_nothing_more(device):
    model = Builder()
    x, outer, inner = model.input(noise(4, 6), free=True), model.input(True), model.input(True)

    def nested(body):
        sides = branches(body, lambda b: [b.Concat(x, x, axis=0)], lambda b: [b.Cast(b.NonZero(b.Relu(x)), to=1)])
        return [body.If(inner, **sides), x]

    y, z = model.If(outer, outputs=2, **branches(model, nested, lambda b: [b.Neg(x), noise(2, 2)]))
    ways = [[noise(*shape), *flags(a, b)] for shape in ((3, 1), (0, 2)) for a in (True, False) for b in (True, False)]
    session = model.check(device, model.Relu(y), z, model.Shape(y), also=ways)
    before = session.get_stats()["kernels_compiled"]
    session.run(None, dict(zip(model.feeds, [noise(9, 70), *flags(True, False)], strict=True)))
    assert session.get_stats()["kernels_compiled"] == before


def test_branches_of_different_rank(device):
    model = Builder()
    x = model.input(noise(3, 1), free=True)
    is_column = model.Equal(model.Shape(x, start=1), [1])
    y = model.If(is_column, **branches(model, lambda b: [b.Squeeze(x, [1])], lambda b: [x]))
    model.check(device, model.Reshape(model.Softmax(y), [-1]), also=[[noise(3, 4)], [noise(2, 1)]])


def test_an_output_whose_rank_depends_on_a_branch(device):
    model = Builder()
    x, condition = model.input(noise(3, 1)), model.input(True)
    y = model.Relu(model.If(condition, **branches(model, lambda b: [b.Squeeze(x, [1])], lambda b: [x])))
    model.check(device, y, also=[[noise(3, 1), np.array(False)]])


def test_what_is_invalid_only_in_the_other_branch_does_not_fail(device):
    model = Builder()
    x, sizes, condition = model.input(noise(6), free=True), model.input([2], free=True), model.input(False)

    def uses_a_third_size(body):
        return [body.Reshape(body.Reshape(x, body.Concat(body.Gather(sizes, [2]), [-1], axis=0)), [-1])]

    y = model.If(condition, **branches(model, uses_a_third_size, lambda b: [b.Neg(x)]))
    z = model.Tile(y, model.Gather(sizes, [0]))
    model.check(device, z, also=[[noise(8), np.array([1, 5, 4]), np.array(True)]])


def test_a_loop_that_stops_itself_grows_its_stacks(device):
    model = Builder()
    x, end, first = model.input(noise(3), free=True), model.input(70), model.input(True)
    body, turn, _, state = loop_body(model, np.float32)
    following = body.Add(body.Mul(state, 0.5), body.Cast(turn, to=1))
    graph = body.graph(body.Less(turn, end), following, following, turn, body.Less(state, 9.0))
    outputs = model.Loop(1 << 40, first, x, outputs=4, body=graph)
    turns = [[noise(size), *flags(count, True)] for size, count in ((5, 0), (1, 15), (4, 16), (0, 20))]
    model.check(device, *outputs, also=turns)


def test_no_turns_leave_the_state_and_stack_nothing(device):
    model = Builder()
    x, limit, first = model.input(noise(2, 3)), model.input(0), model.input(True)
    body, _, proceeds, state = loop_body(model, np.float32)
    outputs = model.Loop(limit, first, x, outputs=2, body=body.graph(proceeds, body.Neg(state), state))
    also = [[noise(2, 3), *flags(count, start)] for count, start in ((-3, True), (5, False), (2**63 - 1, False))]
    model.check(device, *outputs, also=also, reference=known(noise(2, 3), np.zeros((0, 2, 3), np.float32)))


def test_nested_loops_swap_and_resize_what_they_carry(device):
    model = Builder()
    x, y, limit = model.input(noise(2), free=True), model.input(noise(5), free=True), model.input(4)
    outer, turn, proceeds, a, b = loop_body(model, np.float32, np.float32)
    inner, step, goes_on, grown = loop_body(outer, np.float32)
    longer = inner.Concat(grown, inner.Mul(x, inner.Cast(step, to=1)), axis=0)
    shortened = outer.Compress(b, outer.Less(b, 1.0), axis=0)
    extended = outer.Loop(turn, np.True_, a, body=inner.graph(goes_on, longer))
    graph = outer.graph(proceeds, shortened, extended, outer.ReduceSum(extended))
    outputs = model.Loop(limit, np.True_, x, y, outputs=3, body=graph)
    model.check(device, *outputs, also=[[noise(1), noise(0), np.array(3)], [noise(7), noise(7), np.array(1)]])


def test_a_branch_within_a_loop(device):
    model = Builder()
    x, limit = model.input(noise(3, 3)), model.input(5)
    body, turn, proceeds, state = loop_body(model, np.float32)
    sides = branches(body, lambda b: [b.MatMul(state, x)], lambda b: [b.Transpose(state)])
    following = body.If(body.Equal(body.Mod(turn, 2), 0), **sides)
    graph = body.graph(proceeds, following, following, following)
    model.check(device, *model.Loop(limit, None, x, outputs=3, body=graph), also=[[noise(3, 3), np.array(2)]])


def test_a_stack_whose_rows_change_shape_is_an_error(device):
    model = Builder()
    limit = model.input(3)
    body, turn, proceeds = loop_body(model)
    rows = model.Loop(limit, np.True_, body=body.graph(proceeds, body.Range(-1, turn, 1)))
    session = gpu_session(model.proto(rows), device)
    with pytest.raises(rocm_ep.Error, match="changes its shape"):
        session.run(None, model.feeds)
    assert session.run(None, {limit: np.array(1)})[0].tolist() == [[-1]]


def test_scan_along_any_axis_in_either_direction(device):
    model = Builder()
    arrays = [[noise(n), noise(n, steps), noise(steps, n, seed=1)] for n, steps in ((3, 5), (2, 1), (6, 19))]
    body = model.body()
    state, a, b = (body.parameter(np.float32) for _ in range(3))
    total = body.Add(body.Mul(state, b), a)
    outputs = model.Scan(
        *(model.input(array, free=True) for array in arrays[0]),
        outputs=3,
        body=body.graph(total, total, body.Concat(a, b, axis=0)),
        num_scan_inputs=2,
        scan_input_axes=[-1, 0],
        scan_input_directions=[1, 0],
        scan_output_axes=[1, 0],
        scan_output_directions=[0, 1],
    )
    model.check(device, *outputs, also=arrays[1:])


def test_a_squeeze_of_free_sizes_within_a_loop(device):
    model = Builder()
    x, limit = model.input(noise(3, 1), free=True), model.input(2)
    body, turn, proceeds = loop_body(model)
    rows = model.Loop(limit, np.True_, body=body.graph(proceeds, body.Add(body.Squeeze(x), body.Cast(turn, to=1))))
    model.check(device, rows, also=[[noise(*shape), np.array(3)] for shape in ((1, 1), (2, 4))])


def test_the_iteration_number_has_at_most_one_axis(device):
    model = Builder()
    body = model.body()
    turn, again = body.parameter(np.int64, [1, 1]), body.parameter(bool, [])
    model.check(device, model.Loop(model.input(np.int64(2)), None, body=body.graph(again, turn)))


def test_the_lengths_of_a_batched_scan_may_have_any_shape(device):
    model = Builder(8)
    body = model.body()
    total, item = body.parameter(np.float32), body.parameter(np.float32)
    inputs = (model.input(x) for x in (np.int64([[1], [2]]), noise(2, 2), noise(2, 3, 2)))
    outputs = model.Scan(*inputs, body=body.graph(body.Add(total, item), item), num_scan_inputs=1, outputs=2)
    model.check(device, *outputs)


@pytest.mark.parametrize("to", [TensorProto.FLOAT8E4M3FN, TensorProto.INT4], ids=["float8", "int4"])
def test_short_types_pass_through_control_flow(device, to):
    model, dtype = Builder(), helper.tensor_dtype_to_np_dtype(to)
    values = noise(3, 5, dtype=np.int8).clip(-8, 7).astype(np.float32)
    x, flag, turns = model.Cast(model.input(values), to=to), model.input(True), model.input(3)
    then, otherwise, turn, step = (model.body() for _ in range(4))
    square = model.Reshape(model.Pad(x, [0, 0, 2, 0]), [5, 5])
    chosen = model.If(flag, then_branch=then.graph(then.Transpose(x)), else_branch=otherwise.graph(x))
    _, again, state = turn.parameter(np.int64, []), turn.parameter(bool, []), turn.parameter(dtype)
    looped = model.Loop(turns, True, square, body=turn.graph(again, turn.Transpose(state), state), outputs=2)
    scanned = model.Scan(x, body=step.graph(step.parameter(dtype)), num_scan_inputs=1, scan_input_directions=[1])
    padded = np.pad(values, [(0, 2), (0, 0)])
    expected = known(values.T, padded.T, np.stack([padded, padded.T, padded]), values[::-1])
    model.check(device, *(model.Cast(y, to=1) for y in (chosen, *looped, scanned)), reference=expected)
