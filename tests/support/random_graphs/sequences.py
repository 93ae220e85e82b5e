"""Steps that pass through a sequence of tensors."""

import operator
from dataclasses import replace

import numpy as np
from onnx import helper

from tests.support.random_graphs.sizes import each, fixed, is_fixed, put
from tests.support.random_graphs.values import SMALL, Value, computes, moves


def _position(graph, lengths):
    """A place below each run's length, counted from either end: a constant or an input, and its value in each run."""
    places = each(lambda n: graph.choices.randrange(-n, n), lengths)
    if graph.chance(0.6):
        places = fixed(graph.choices.randrange(-min(lengths), min(lengths)))
    return np.int64(places[0]) if is_fixed(places) else graph.feed(np.int64(places)), places


@moves
def unbind(graph, x):
    if not x.rank or x.is_ever_empty or max(x.shape[axis := graph.axis(x)]) > 20:
        return None
    nodes, keepdims = graph.nodes, graph.pick([0, 1])
    parts, part = (
        nodes.SplitToSequence(x.name, axis=axis, keepdims=keepdims),
        put(x.shape, axis, *[fixed(1)] * keepdims),
    )
    if graph.chance(0.5):
        return Value(nodes.SequenceAt(parts, _position(graph, x.shape[axis])[0]), part, x.bound)
    place = graph.choices.randint(0, len(part))
    name = nodes.ConcatFromSequence(parts, axis=place, new_axis=1)
    return Value(name, (*part[:place], x.shape[axis], *part[place:]), x.bound)


@computes
def edited_sequence(graph, x):
    """Its tensors differ in length along one axis."""
    if not x.rank or x.is_ever_empty:
        return None
    nodes, axis = graph.nodes, graph.axis(x)
    name, lengths = nodes.SequenceConstruct(x.name), [[length] for length in x.shape[axis]]
    for _ in range(graph.choices.randint(1, 4)):
        position, places = _position(graph, each(len, lengths))
        if len(lengths[0]) > 1 and graph.chance(0.3):
            name = nodes.SequenceErase(name, position)
            for run, place in zip(lengths, places, strict=True):
                del run[place]
            continue
        y = graph.operand(put(x.shape, axis, each(lambda n: max(n, 1), graph.size())))
        name = nodes.SequenceInsert(name, y.name, position)
        for run, place, length in zip(lengths, places, y.shape[axis], strict=True):
            run.insert(place, length)
    if graph.chance(0.5):
        name, size = nodes.ConcatFromSequence(name, axis=axis), each(sum, lengths)
    else:
        position, places = _position(graph, each(len, lengths))
        name, size = nodes.SequenceAt(name, position), each(operator.getitem, lengths, places)
    return Value(name, put(x.shape, axis, size), max(x.bound, SMALL))


@computes
def loop_that_appends(graph, x):
    if graph.depth > 1:
        return None
    nodes, turns = graph.nodes, graph.pick([(2, 1, 4, 3), fixed(3)])
    body, element = nodes.body(), helper.np_dtype_to_tensor_dtype(graph.dtype)
    turn, proceeds, items = body.parameter(np.int64, ()), body.parameter(bool, ()), f"{body.prefix}items"
    body.inputs.append(helper.make_tensor_sequence_value_info(items, element, None))
    start = Value(body.Add(x.name, body.Cast(turn, to=element)), x.shape, x.bound + max(turns))
    if not start.is_modest:
        return None
    y = graph.within(body, start, 2)[-1]
    longer = body.SequenceInsert(items, y.name, *[np.int64(0)] * graph.chance(0.3))
    limit = np.int64(turns[0]) if is_fixed(turns) else graph.feed(np.int64(turns))
    filled = nodes.Loop(limit, np.True_, nodes.SequenceEmpty(dtype=element), body=body.graph(proceeds, longer))
    if y.is_ever_empty or graph.chance(0.3):
        return replace(y, name=nodes.SequenceAt(filled, _position(graph, turns)[0]))
    place = graph.choices.randint(0, y.rank)
    name = nodes.ConcatFromSequence(filled, axis=place, new_axis=1)
    return Value(name, (*y.shape[:place], turns, *y.shape[place:]), y.bound)
