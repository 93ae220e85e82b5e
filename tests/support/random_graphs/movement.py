"""Steps that move elements about."""

import operator
from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper

from tests.support.random_graphs.sizes import END, RUNS, broadcast, each, fixed, is_fixed, product, put
from tests.support.random_graphs.values import SMALL, Value, moves


@moves
def transpose(graph, x):
    order = graph.choices.sample(range(x.rank), x.rank)
    if x.rank > 1:
        return Value(graph.nodes.Transpose(x.name, perm=order), tuple(x.shape[axis] for axis in order), x.bound)
    return None


@moves
def unsqueeze(graph, x):
    axis = graph.choices.randint(0, x.rank)
    shape = (*x.shape[:axis], fixed(1), *x.shape[axis:])
    return Value(graph.nodes.Unsqueeze(x.name, [axis]), shape, x.bound)


@moves
def squeeze(graph, x):
    if fixed(1) not in x.shape:
        return None
    axis = x.shape.index(fixed(1))
    return Value(graph.nodes.Squeeze(x.name, [axis]), put(x.shape, axis), x.bound)


@moves
def flatten(graph, x):
    axis = graph.choices.randint(0, x.rank)
    return Value(graph.nodes.Flatten(x.name, axis=axis), (product(x.shape[:axis]), product(x.shape[axis:])), x.bound)


@moves
def reshape(graph, x):
    """The new shape is worked out from the old, as an exporter would."""
    nodes, pieces = graph.nodes, []
    for axis in graph.choices.sample(range(x.rank), x.rank) if graph.chance(0.3) else range(x.rank):
        size, name = x.shape[axis], nodes.Shape(x.name, start=axis, end=axis + 1)
        if all(run % 2 == 0 for run in size) and graph.chance(0.6):
            pieces += (fixed(2), [2]), (each(lambda n: n // 2, size), nodes.Div(name, [2]))
        elif pieces and graph.chance(0.5):
            last, last_name = pieces.pop()
            pieces.append((product([last, size]), nodes.Mul(last_name, name)))
        else:
            pieces.append((size, name))
    if not pieces:
        return None
    sizes, names = map(list, zip(*pieces, strict=True))
    inferred = not x.is_ever_empty and graph.chance(0.5)
    if inferred:
        names[graph.choices.randrange(len(names))] = [-1]
    shape = nodes.Concat(*names, axis=0)
    return Value(nodes.Reshape(x.name, shape, allowzero=int(not inferred)), tuple(sizes), x.bound)


@moves
def sliced(graph, x):
    if not x.rank:
        return None
    axis = graph.axis(x)
    cuts = [(1, END, 1), (0, -1, 1), (0, 1, 1), (0, END, 2), (-1, -END, -1), (-2, 9, 1), (1, 5, 3), (4, 8, 1)]
    cut = [graph.pick(cuts)] * RUNS if graph.chance(0.8) else graph.choices.choices(cuts, k=RUNS)
    starts, ends, steps = zip(*cut, strict=True)
    size = each(lambda n, *parts: len(range(n)[slice(*parts)]), x.shape[axis], starts, ends, steps)
    name = graph.nodes.Slice(x.name, graph.integers(starts), graph.integers(ends), [axis], graph.integers(steps))
    return Value(name, put(x.shape, axis, size), x.bound)


@moves
def split(graph, x):
    even = [axis for axis, size in enumerate(x.shape) if all(run and run % 2 == 0 for run in size)]
    if not even:
        return None
    axis = graph.pick(even)
    shape = put(x.shape, axis, each(lambda n: n // 2, x.shape[axis]))
    halves = graph.nodes.Split(x.name, outputs=2, axis=axis, num_outputs=2)
    return Value(graph.nodes.Max(halves[0], graph.nodes.Neg(halves[1])), shape, x.bound)


@moves
def concat(graph, x):
    if not x.rank:
        return None
    axis = graph.axis(x)
    y = graph.other(lambda y: y.rank == x.rank and put(y.shape, axis) == put(x.shape, axis))
    pieces = [x, y if y and graph.chance(0.7) else graph.operand(put(x.shape, axis, graph.size()))]
    pieces = graph.choices.sample(pieces, 2) + [x] * graph.chance(0.2)
    size = each(lambda *run: sum(run), *(piece.shape[axis] for piece in pieces))
    bound = x.bound and max(piece.bound for piece in pieces)
    return Value(graph.nodes.Concat(*(p.name for p in pieces), axis=axis), put(x.shape, axis, size), bound)


@moves
def pad(graph, x):
    if not x.rank or x.is_ever_empty:
        return None
    axis, before, after = graph.axis(x), graph.choices.randint(0, 2), graph.choices.randint(0, 4)
    mode = graph.pick(["constant", "edge"] + ["reflect"] * (min(x.shape[axis]) > max(before, after)))
    pads = graph.integers(fixed(before), fixed(after))
    name = graph.nodes.Pad(x.name, pads, graph.numbers((), 1), [axis], mode=mode)
    return Value(name, put(x.shape, axis, each(lambda n: n + before + after, x.shape[axis])), x.bound)


@moves
def expand(graph, x):
    like = graph.other(lambda y: broadcast(x.shape, y.shape) not in (None, x.shape), whole=False)
    if like is None or x.is_ever_empty or like.is_ever_empty:
        return None
    return Value(graph.nodes.Expand(x.name, graph.nodes.Shape(like.name)), broadcast(x.shape, like.shape), x.bound)


@moves
def tile(graph, x):
    if not x.rank:
        return None
    counts = put((fixed(1),) * x.rank, graph.axis(x), graph.pick([fixed(2), (2, 1, 3, 1)]))
    shape = tuple(product(pair) for pair in zip(x.shape, counts, strict=True))
    return Value(graph.nodes.Tile(x.name, graph.integers(*counts)), shape, x.bound)


@moves
def gather(graph, x):
    axes = [axis for axis, size in enumerate(x.shape) if min(size)]
    if not axes:
        return None
    axis, shape = graph.pick(axes), [graph.size() for _ in range(graph.pick([0, 1, 1, 2]))]
    limit = min(x.shape[axis])
    runs = [np.asarray(graph.data.integers(-limit, limit, [size[run] for size in shape])) for run in range(RUNS)]
    indices = runs[0] if all(map(is_fixed, shape)) and graph.chance(0.7) else graph.feed(runs)
    return Value(graph.nodes.Gather(x.name, indices, axis=axis), put(x.shape, axis, *shape), x.bound)


@moves
def compress(graph, x):
    if not x.rank or graph.chance(0.6):
        return None
    axis = graph.axis(x)
    masks = [graph.data.random(size) < 0.7 for size in x.shape[axis]]
    name = graph.nodes.Compress(x.name, graph.feed(masks), axis=axis)
    return Value(name, put(x.shape, axis, each(np.sum, masks)), x.bound)


@moves
def resize(graph, x):
    if not x.rank or x.is_ever_empty:
        return None
    axis, scale = graph.axis(x), graph.pick([2, 3, 0.5])
    if scale * min(x.shape[axis]) < 1:
        return None
    scales = np.float32(put([1] * x.rank, axis, scale))
    size = each(lambda n: n * scale, x.shape[axis])
    return Value(graph.nodes.Resize(x.name, None, scales), put(x.shape, axis, size), x.bound)


@moves
def triangle(graph, x):
    return replace(x, name=graph.nodes.Trilu(x.name, upper=graph.choices.randint(0, 1))) if x.rank > 1 else None


@moves
def unary(graph, x):
    return replace(x, name=graph.nodes.node(graph.pick(["Relu", "Neg", "Abs", "Identity"]), x.name))


@moves
def gather_at_own_positions(graph, x):
    """The indices come from the shape, so an empty axis has none, and none is out of range."""
    if not x.rank:
        return None
    nodes, axis = graph.nodes, graph.axis(x)
    length = nodes.Shape(x.name, start=axis, end=axis + 1)
    if graph.chance(0.6):
        indices = nodes.ConstantOfShape(
            length, value=helper.make_tensor("", TensorProto.INT64, [1], [graph.pick([0, -1])])
        )
    else:
        indices = nodes.Range(nodes.Sub(nodes.Squeeze(length), 1), -1, -1)
    return replace(x, name=nodes.Gather(x.name, indices, axis=axis))


@moves
def concat_with_nothing(graph, x):
    """ONNX Runtime skips an empty input, whatever its other sizes."""
    if x.rank < 2 or x.is_ever_empty:
        return None
    axis = graph.axis(x)
    length = (0, 2, 0, 0)
    past = graph.input(put([(1, size[1], 2, 3) for size in x.shape], axis, length))
    name = graph.nodes.Concat(*graph.choices.sample([x.name, past.name], 2), axis=axis)
    return Value(name, put(x.shape, axis, each(operator.add, x.shape[axis], length)), x.bound and max(x.bound, SMALL))
