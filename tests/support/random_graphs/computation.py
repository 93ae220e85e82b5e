"""Steps that compute, nearly all with whole numbers."""

from onnx import TensorProto

from tests.support.random_graphs.sizes import FIXED_SIZES, broadcast, each, fixed, is_fixed, product, put
from tests.support.random_graphs.values import SMALL, Value, computes


@computes
def binary(graph, x):
    y = graph.other(lambda y: broadcast(x.shape, y.shape) is not None)
    if graph.chance(0.4):
        sizes = x.shape[graph.choices.randint(0, x.rank) :]
        y = graph.operand([graph.pick([size, size, fixed(1), (size[0], 1, size[2], 1)]) for size in sizes])
    (a, b), nodes = graph.choices.sample([x, y], 2), graph.nodes
    op_type = graph.pick(["Add", "Sub", "Mul", "Max", "Min", "Less", "Where", "integers"])
    if op_type == "Less":
        name = graph.cast(nodes.Less(a.name, b.name))
    elif op_type == "Where":
        name = nodes.Where(nodes.Greater(a.name, b.name), nodes.Neg(a.name), b.name)
    elif op_type == "integers":
        name = graph.cast(nodes.Add(*(nodes.Cast(v.name, to=TensorProto.INT32) for v in (a, b))))
    else:
        name = nodes.node(op_type, a.name, b.name)
    return Value(name, broadcast(a.shape, b.shape), a.bound * b.bound if op_type == "Mul" else a.bound + b.bound)


@computes
def clip(graph, x):
    return Value(graph.nodes.Clip(x.name, graph.dtype.type(-2), graph.dtype.type(SMALL)), x.shape, SMALL)


@computes
def reduction(graph, x):
    if not x.rank:
        return None
    axes, keepdims = graph.choices.sample(range(x.rank), graph.choices.randint(1, x.rank)), graph.chance(0.5)
    op_type = "ReduceSum" if x.is_ever_empty else graph.pick(["ReduceSum", "ReduceMax", "ReduceL1"])
    kept = (fixed(1) if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes)
    terms = 1 if op_type == "ReduceMax" else max(*product([x.shape[axis] for axis in axes]), 1)
    again = [axes[0] - x.rank] * (keepdims and not x.is_ever_empty and graph.chance(0.3))  # it counts once
    name = graph.nodes.node(op_type, x.name, graph.integers(*map(fixed, axes + again)), keepdims=int(keepdims))
    return Value(name, tuple(kept), x.bound * terms)


@computes
def order(graph, x):
    if not x.rank or x.is_ever_empty:
        return None
    axis = graph.axis(x)
    if graph.chance(0.7):
        name = graph.nodes.ArgMax(x.name, axis=axis, select_last_index=graph.choices.randint(0, 1))
        return Value(graph.cast(name), put(x.shape, axis, fixed(1)), max(x.shape[axis]))
    k = min(*x.shape[axis], 3)
    values, places = graph.nodes.TopK(x.name, [k], outputs=2, axis=axis)
    name = graph.nodes.Add(values, graph.cast(places))
    return Value(name, put(x.shape, axis, fixed(k)), x.bound + max(x.shape[axis]))


@computes
def running_sum(graph, x):
    if not x.rank:
        return None
    axis, flags = graph.axis(x), {name: graph.choices.randint(0, 1) for name in ("exclusive", "reverse")}
    return Value(graph.nodes.CumSum(x.name, axis, **flags), x.shape, x.bound * max(*x.shape[axis], 1))


@computes
def positions(graph, x):
    if not x.rank:
        return None
    length = graph.nodes.Gather(graph.nodes.Shape(x.name), -1)
    name = graph.nodes.Add(x.name, graph.cast(graph.nodes.Range(0, length, 1)))
    return Value(name, x.shape, x.bound + max(x.shape[-1]))


@computes
def matrix_product(graph, x):
    if not x.rank or x.is_ever_empty:
        return None

    def fits(y):
        batches = broadcast(x.shape[:-2], y.shape[:-2])
        return y.rank > 1 and y.shape[-2] == x.shape[-1] and not y.is_ever_empty and batches is not None

    y = graph.other(fits)
    y = y if y and graph.chance(0.7) else graph.operand([x.shape[-1], fixed(graph.pick(FIXED_SIZES))])
    shape = (*broadcast(x.shape[:-2], y.shape[:-2]), *x.shape[-2:-1], y.shape[-1])
    return Value(graph.nodes.MatMul(x.name, y.name), shape, x.bound * y.bound * max(x.shape[-1]))


@computes
def window(graph, x):
    if x.rank not in (3, 4) or x.is_ever_empty:
        return None
    space, taps, stride = x.rank - 2, graph.pick([1, 3]), graph.pick([1, 1, 2])
    window = {"kernel_shape": [taps] * space, "pads": [taps // 2] * 2 * space, "strides": [stride] * space}
    pixels = [each(lambda n: (n - 1) // stride + 1, size) for size in x.shape[2:]]
    if not is_fixed(x.shape[1]) or graph.chance(0.3):
        return Value(graph.nodes.MaxPool(x.name, **window), (*x.shape[:2], *pixels), x.bound)
    channels = x.shape[1][0]
    group = channels if graph.chance(0.4) else 1
    filters = fixed(group * graph.pick([1, 2] if group > 1 else [3, 8]))
    weights = graph.constant([filters, fixed(channels // group), *[fixed(taps)] * space], 1)
    name = graph.nodes.Conv(x.name, weights.name, graph.constant([filters]).name, group=group, **window)
    return Value(name, (x.shape[0], filters, *pixels), x.bound * channels // group * taps**space + SMALL)


@computes
def transposed_window(graph, x):
    if x.rank not in (3, 4) or x.is_ever_empty or not is_fixed(x.shape[1]):
        return None
    space, taps, filters = x.rank - 2, graph.pick([2, 3]), fixed(graph.pick([1, 4]))
    weights = graph.constant([x.shape[1], filters, *[fixed(taps)] * space], 1)
    pixels = [each(lambda n: 2 * n - 2 + taps, size) for size in x.shape[2:]]
    name = graph.nodes.ConvTranspose(x.name, weights.name, strides=[2] * space)
    return Value(name, (x.shape[0], filters, *pixels), x.bound * x.shape[1][0] * 2**space)


@computes
def scatter(graph, x):
    if not x.rank or x.is_ever_empty:
        return None
    count, limit = graph.size(), min(x.shape[0])
    indices = graph.feed(graph.data.integers(-limit, limit, (length, 1)) for length in count)
    updates = graph.operand([count, *x.shape[1:]])
    return Value(graph.nodes.ScatterND(x.name, indices, updates.name), x.shape, max(x.bound, SMALL))


@computes
def attention(graph, x):
    """The values are positive, so that no sum cancels."""
    if x.rank < 2 or x.is_ever_empty or x.bound > 8:
        return None
    nodes, swap = graph.nodes, [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    scores = nodes.Mul(nodes.MatMul(x.name, nodes.Transpose(x.name, perm=swap)), graph.dtype.type(1 / 256))
    if graph.chance(0.5):
        scores = nodes.Add(scores, graph.operand([x.shape[-2]]).name)
    return Value(nodes.MatMul(nodes.Softmax(scores), nodes.Abs(x.name)), x.shape, None)


@computes
def softmax(graph, x):
    if not x.rank or x.bound > 16:
        return None
    return Value(graph.nodes.Softmax(x.name, axis=graph.axis(x)), x.shape, None)


@computes
def repeated_layers(graph, x):
    """The same choices twice, with other constants."""
    if graph.depth > 1:
        return None
    state, pool, results = graph.choices.getstate(), graph.pool, []
    graph.depth += 2
    for _ in range(2):
        graph.choices.setstate(state)
        graph.pool = [*pool]
        y = x
        for _ in range(3):
            y = graph.step(y)
        results.append(y)
    graph.pool, graph.depth = pool, graph.depth - 2
    if graph.depth == 0 and results[0].is_modest:
        pool.append(results[0])
    return y
