"""Steps with If, Loop and Scan, whose bodies are random too."""

import numpy as np
from onnx import helper

from tests.support.random_graphs.sizes import RUNS, broadcast, each, fixed, is_fixed, put
from tests.support.random_graphs.values import SMALL, Value, computes


@computes
def branch(graph, x):
    if graph.depth > 1:
        return None
    taken, sides = [graph.chance(0.5) for _ in range(RUNS)], []
    for _ in range(2):
        body = graph.nodes.body()
        y = [value for value in graph.within(body, x, 3) if value.rank == x.rank][-1]
        sides.append((body.graph(y.name), y))
    (then, a), (otherwise, b) = sides
    condition = graph.feed(taken) if graph.chance(0.5) else graph.nodes.Less(0.5, graph.feed(np.float32(taken)))
    shape = tuple(each(lambda t, p, q: p if t else q, taken, *pair) for pair in zip(a.shape, b.shape, strict=True))
    name = graph.nodes.If(condition, then_branch=then, else_branch=otherwise)
    return Value(name, shape, a.bound and b.bound and max(a.bound, b.bound))


@computes
def loop(graph, x):
    """It carries one value of a steady shape and one that grows, and stacks a third."""
    if graph.depth > 1 or not x.rank:
        return None
    turns, body, axis = graph.pick([(2, 0, 1, 3), (3, 1, 2, 2), fixed(2)]), graph.nodes.body(), graph.axis(x)
    turn, proceeds = body.parameter(np.int64, ()), body.parameter(bool, ())
    steady, growing = body.parameter(graph.dtype), body.parameter(graph.dtype)
    values = graph.within(body, Value(steady, x.shape, max(x.bound, SMALL)), 3)
    term = [v for v in values if v.bound is not None and broadcast(v.shape, x.shape) == x.shape][-1]
    following = body.Clip(body.Sub(term.name, body.Neg(steady)), graph.dtype.type(-SMALL), graph.dtype.type(2))
    limit, start = np.int64(turns[0]) if is_fixed(turns) else graph.feed(np.int64(turns)), np.True_
    if graph.chance(0.4):  # it breaks off, which ONNX Runtime heeds even with no initial condition
        lasts = graph.choices.choices(range(3), k=RUNS)
        proceeds, start = body.Less(turn, graph.feed(np.int64(lasts))), graph.pick([start, None, None])
        turns = each(lambda most, last: min(most, last + 1), turns, lasts)
    subgraph = body.graph(proceeds, following, body.Concat(growing, following, axis=axis), values[-1].name)
    last, grown, stack = graph.nodes.Loop(limit, start, x.name, x.name, outputs=3, body=subgraph)
    length = each(lambda n, t: n * (t + 1), x.shape[axis], turns)
    results = [Value(last, x.shape, values[0].bound), Value(grown, put(x.shape, axis, length), values[0].bound)]
    if min(turns):  # with no turns, the specification leaves a stack's shape open
        results.append(Value(stack, (turns, *values[-1].shape), values[-1].bound))
    return graph.pick(results)


@computes
def scan(graph, x):
    """It carries a clipped sum, and stacks another value, along any axes and in either direction."""
    if graph.depth > 1 or not x.rank or x.is_ever_empty or max(x.shape[axis := graph.axis(x)]) > 20:
        return None
    shape, body = put(x.shape, axis), graph.nodes.body()
    state, element = body.parameter(graph.dtype), body.parameter(graph.dtype)
    values = [v for v in graph.within(body, Value(element, shape, x.bound), 3) if not v.is_ever_empty]
    term = [v for v in values if v.bound is not None and broadcast(v.shape, shape) == shape][-1]
    following = body.Clip(body.Sub(term.name, state), graph.dtype.type(-SMALL), graph.dtype.type(2))
    place = graph.choices.randint(0, values[-1].rank)
    subgraph, element_type = body.graph(following, values[-1].name), helper.np_dtype_to_tensor_dtype(graph.dtype)
    for output, rank in zip(subgraph.output, (len(shape), values[-1].rank), strict=True):  # the CPU provider needs them
        output.type.CopyFrom(helper.make_tensor_type_proto(element_type, [None] * rank))
    last, stack = graph.nodes.Scan(
        graph.operand(shape).name,
        x.name,
        outputs=2,
        body=subgraph,
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=[place],
        scan_input_directions=[graph.pick([0, 1])],
        scan_output_directions=[graph.pick([0, 1])],
    )
    stacked = (*values[-1].shape[:place], x.shape[axis], *values[-1].shape[place:])
    return graph.pick([Value(last, shape, SMALL), Value(stack, stacked, values[-1].bound)])


@computes
def guarded_branch(graph, x):
    """The branch would fail in just the runs that do not take it."""
    if graph.depth > 1:
        return None
    size = graph.pick([(1, 2, 1, 4), (2, 1, 0, 1), (2, 4, 2, 7)])
    nodes, vector = graph.nodes, graph.input([size]).name
    then, otherwise = nodes.body(), nodes.body()
    risks = [
        lambda: then.Concat(*(then.Add(vector, graph.numbers(length)) for length in (3, 5)), axis=0),
        lambda: then.Reshape(vector, [1]),
        lambda: then.Gather(graph.numbers(2), then.Mul(then.Shape(vector), then.Sub([2], then.Shape(vector)))),
        lambda: then.MatMul(vector, graph.numbers((1, 4))),
    ]
    total = then.ReduceSum(graph.pick(risks)(), keepdims=0)
    name = nodes.If(
        nodes.Equal(nodes.Size(vector), 1),
        then_branch=then.graph(then.Add(x.name, total)),
        else_branch=otherwise.graph(otherwise.Neg(x.name)),
    )
    return Value(name, x.shape, x.bound + 16 * SMALL)
