"""The patterns that the compiler recognises, each spelled in a random way, and most with one part changed.

All axes have one size, so a wrong axis still broadcasts. The type is float32, for which the CPU provider is a sound
reference, and the data keep clear of cancellation.
"""

import math

import numpy as np

from tests.support.random_graphs.seeded import SeededGraph
from tests.support.random_graphs.sizes import fixed


class NearMissGraph(SeededGraph):
    """`flawless` gives the patterns as the compiler should recognise them."""

    def __init__(self, seed, patterns, *, flawless=False):
        super().__init__(seed)
        self.flawless, self.side = flawless, (8, 4, 6, 5) if self.chance(self.freedom) else fixed(8)
        for pattern in patterns:
            self.outputs.append(pattern(self))
        self.outputs = [*dict.fromkeys(self.outputs)]

    def flaw(self, *flaws):
        return None if self.flawless or self.chance(0.15) else self.pick(flaws)

    def spread(self, *shape):
        """Distinct numbers from -2 to 2."""
        return self.data.permutation(np.linspace(-2, 2, math.prod(shape), dtype=np.float32)).reshape(shape)

    def cube(self):
        return self.feed(self.spread(n, n, n) for n in self.side)

    def either_way(self, op_type, a, b):
        return self.model.node(op_type, *self.choices.sample([a, b], 2))

    def shown(self, name):
        """Now and then a pattern's inner value is an output too."""
        if not self.flawless and self.chance(0.12):
            self.outputs.append(name)
        return name

    def reduce(self, op_type, x, axes, *, is_wrong=False):
        if not is_wrong:
            return self.shown(self.model.node(op_type, x, axes))
        others = self.pick([other for other in ([0], [1], [-1], [1, 2], [0, 2]) if other != axes])
        return (
            self.model.node(op_type, x, axes, keepdims=0) if self.chance(0.4) else self.model.node(op_type, x, others)
        )


def _divided_by_root_mean_square(graph, x, axes, flaw, *, spellings):
    model = graph.model
    base = graph.cube() if flaw == "base" else x
    if flaw == "square":
        square = graph.pick(
            [lambda: model.Pow(x, 4.0), lambda: model.Pow(2.0, x), lambda: model.Mul(x, model.Tanh(x))]
        )()
    else:
        square = model.Pow(base, 2.0) if graph.chance(0.5) else model.Mul(base, base)
    mean = graph.reduce("ReduceSum" if flaw == "sum" else "ReduceMean", square, axes, is_wrong=flaw == "axes")
    epsilon = np.float32(graph.pick([1e-5, 0.25]))
    if flaw == "epsilon":
        epsilon = graph.pick([np.full((1, 1, 1, 1), epsilon), np.float32([0.25, 1]).reshape(2, 1, 1, 1)])
    if flaw == "root":
        root = model.Add(model.Sqrt(mean), epsilon)
    else:
        root = graph.shown(model.Sqrt(graph.either_way("Add", mean, epsilon)))
    if flaw == "numerator":
        return graph.either_way("Mul", x, model.Div(2.0, root))
    quotients = [
        lambda: model.Div(x, root),
        lambda: graph.either_way("Mul", x, model.Reciprocal(root)),
        lambda: graph.either_way("Mul", x, model.Div(1.0, root)),
    ]
    return graph.pick(quotients[:spellings])()


_NORM_FLAWS = ("base", "square", "sum", "axes", "axes", "epsilon", "root", "numerator")
_NORM_AXES = ([-1], [-1], [1], [1, 2], [2, -1])


def rms_norm(graph):
    return _divided_by_root_mean_square(
        graph, graph.cube(), graph.pick(_NORM_AXES), graph.flaw(*_NORM_FLAWS), spellings=3
    )


def layer_norm(graph):
    x, axes = graph.cube(), graph.pick(_NORM_AXES)
    flaw = graph.flaw(*_NORM_FLAWS, "centre's axes", "centre's source", "order")
    source = graph.model.Add(x, 0.5) if flaw == "centre's source" else x
    centre = graph.reduce("ReduceMean", source, axes, is_wrong=flaw == "centre's axes")
    centred = graph.shown(graph.model.Sub(centre, x) if flaw == "order" else graph.model.Sub(x, centre))
    return _divided_by_root_mean_square(graph, centred, axes, flaw, spellings=1)


def gelu(graph):
    model, x, flaw = graph.model, graph.cube(), graph.flaw("root", "one", "half", "source", "function", "rank", "order")
    root = graph.pick([1.414, 1.41, 2.0]) if flaw == "root" else math.sqrt(2)
    source = graph.cube() if flaw == "source" else x
    scaled = model.Div(source, root) if graph.chance(0.5) else graph.either_way("Mul", source, 1 / root)
    curve = model.node("Tanh" if flaw == "function" else "Erf", model.Div(root, x) if flaw == "order" else scaled)
    step = graph.shown(graph.either_way("Add", curve, 1.001 if flaw == "one" else 1.0))
    half = np.full((1,) * 4 * (flaw == "rank"), 0.5003 if flaw == "half" else 0.5, np.float32)
    a, b, c = graph.choices.sample([x, step, half], 3)
    return graph.either_way("Mul", graph.shown(model.Mul(a, b)), c)


def log_softmax(graph):
    model, x, axes = graph.model, graph.cube(), graph.pick([[-1], [1], [0]])
    flaw = graph.flaw("peak's axes", "sum's axes", "both axes", "peak's source", "power", "mean", "minuend")
    axes = [1, 2] if flaw == "both axes" else axes
    peak = graph.reduce(
        "ReduceMax", graph.cube() if flaw == "peak's source" else x, axes, is_wrong=flaw == "peak's axes"
    )
    shifted = graph.shown(model.Sub(x, peak))
    powers = graph.shown(model.Exp(x if flaw == "power" else shifted))
    total = graph.reduce("ReduceMean" if flaw == "mean" else "ReduceSum", powers, axes, is_wrong=flaw == "sum's axes")
    return model.Sub(x if flaw == "minuend" else shifted, model.Log(total))


def batch_norm(graph):
    model, flaw = graph.model, graph.flaw("given weights", "given mean", "transposed", "between", "shared", "gain")
    x, group = graph.feed(graph.spread(2, 4, n) for n in graph.side), graph.pick([1, 1, 2, 4])
    weights = graph.spread(4, 4 // group, 3)
    weights = graph.feed([weights] * len(graph.side)) if flaw == "given weights" else model._name(weights)
    op_type = "ConvTranspose" if flaw == "transposed" else "Conv"
    y = graph.shown(model.node(op_type, x, weights, *[graph.spread(4)] * graph.chance(0.5), group=group))
    if flaw == "shared":
        graph.outputs.append(model.Conv(model.Neg(x), weights, group=group))
    mean = graph.feed(graph.spread(4) for _ in graph.side) if flaw == "given mean" else graph.spread(4)
    scale = graph.spread(4) * np.float32(graph.pick([1e6, 1e-8]) if flaw == "gain" else 1)
    y = model.Relu(y) if flaw == "between" else y
    variance, epsilon = graph.spread(4) + 2.5, graph.pick([1e-5, 0.5])
    return model.BatchNormalization(y, scale, graph.spread(4), mean, variance, epsilon=epsilon)


def sibling_products(graph):
    model, x = graph.model, graph.feed(graph.spread(n, 8) for n in graph.side)
    results, first_weights, as_gemms = [], model._name(graph.spread(8, 8)), graph.chance(0.3)
    for number in range(graph.pick([2, 3])):
        flaw = graph.flaw(
            "source", "side", "width", "batch", "same weights", "scalar", "bias's rank", "minus", None, None
        )
        columns = (
            12 if flaw == "width" else 8 if flaw in ("side", "same weights") or not number else graph.pick([8, 16])
        )
        weights = graph.spread(*[2] * (flaw == "batch"), 8, columns)
        weights = first_weights if flaw == "same weights" or (not number and flaw is None) else weights
        source = model.Neg(x) if flaw == "source" else x
        product = model.Gemm if as_gemms and flaw != "batch" else model.MatMul
        y = model.MatMul(weights, model.Transpose(x)) if flaw == "side" else graph.shown(product(source, weights))
        bias = graph.spread(*{"scalar": (1,), "side": (8, 1), "bias's rank": (1, 1, columns)}.get(flaw, (columns,)))
        if flaw == "minus":
            y = model.Sub(bias, y)
        elif flaw or graph.chance(0.6):
            y = graph.shown(graph.either_way("Add", y, bias))
        results.append(model.Reshape(y, [-1, 4]))
    return model.Concat(*results, axis=0)


def gated_layer(graph):
    """Four rows, so that a GEMV takes the norm and both products."""
    model, flaw = graph.model, graph.flaw("axis", "source", "turned", "rows", "residual", "columns", "width", "after")
    x = graph.feed(graph.spread(2, 2, 8) for _ in fixed(8))
    x = model.LayerNormalization(x, graph.spread(8), graph.spread(8), axis=1 if flaw == "axis" else -1)
    x = graph.shown(model.Transpose(x, perm=[1, 0, 2]) if flaw == "after" else x)
    other = {"source": model.Neg, "rows": lambda x: model.Transpose(x, perm=[1, 0, 2])}.get(flaw, model.Identity)(x)
    gate = graph.shown(model.MatMul(x, graph.spread(8, 1 if flaw == "width" else 8) / 8))
    gate = graph.shown(model.Sigmoid(gate))
    if flaw in ("turned", "columns"):
        gate = (
            model.Transpose(gate, perm=[1, 0, 2])
            if flaw == "turned"
            else model.Gather(gate, np.arange(8)[::-1], axis=2)
        )
    y = graph.either_way("Mul", gate, model.MatMul(other, graph.spread(8, 8)))
    return model.Add(y, x) if flaw == "residual" else y


def attention(graph):
    """Q and K are quarters, times a power of two that a scale takes off. After it they are exact in float16."""
    model, flaw = graph.model, graph.flaw("axis", "logarithm", "after", "transposed", "between", "narrowed", "both")

    def scaled():
        gain = np.float32(graph.pick([1, 4, 2**-30, 2**20]))
        x = graph.feed(np.float32(graph.data.integers(-3, 4, (2, n, n)) / 4 * gain) for n in fixed(8))
        return graph.either_way("Mul", x, 1 / gain) if graph.chance(0.5) else model.Div(x, gain)

    scores = graph.shown(model.MatMul(scaled(), model.Transpose(scaled(), perm=[0, 2, 1])))
    if graph.chance(0.5):
        scores = model.Where(np.tri(8, dtype=bool), scores, graph.pick([-8.0, 0.0]))
    if flaw == "between":
        scores = graph.pick([model.Tanh, model.Floor, lambda x: model.Transpose(x, perm=[0, 2, 1])])(scores)
    axis = graph.pick([0, 1]) if flaw == "axis" else -1
    weights = graph.shown(model.node("LogSoftmax" if flaw == "logarithm" else "Softmax", scores, axis=axis))
    if flaw == "after":
        weights = graph.pick([lambda: model.Mul(weights, weights), lambda: model.Mul(weights, np.tri(8, dtype="f4"))])()
    if flaw == "transposed":
        weights = model.Transpose(weights, perm=[0, 2, 1])
    if flaw == "narrowed":
        return model.MatMul(model.Slice(weights, [1], [6], [2]), abs(graph.spread(5, 4)))
    # The values are positive, so that no sum cancels.
    return model.MatMul(
        weights, weights if flaw == "both" else graph.feed(abs(graph.spread(2, 8, n)) for n in graph.side)
    )


def attention_in_float16(graph):
    graph.options = {"fp16_enable": True}
    return attention(graph)


def joined_in_place(graph):
    """Pieces are made, cut and joined at random. Each Softmax is a kernel, which can write a piece or read one."""
    model, axis = graph.model, graph.pick([0, 1, 2, 2])
    given = graph.feed(graph.spread(*(8 if place in (axis, 2) else n for place in range(3))) for n in graph.side)
    pool, pieces = [given, model.Softmax(given, axis=graph.pick([1, 2]))], []
    for _ in range(graph.pick([4, 7, 10])):
        x = graph.pick(pool[-3:] if graph.chance(0.7) else pool)
        flaw = graph.flaw("cut", "computed", "halves", "odd", "type", *[None] * 8)
        if graph.chance(0.5):
            pool.append(graph.shown(model.node(graph.pick(["Softmax", "LogSoftmax"]), x, axis=graph.pick([0, 1, 2]))))
            continue
        pieces = [*pieces[: graph.pick([0, 0, 3])], *(graph.pick(pool[1:]) for _ in range(graph.pick([0, 1, 1])))]
        if flaw in ("cut", "odd"):
            x = model.Slice(x, [graph.pick([0, 4]) + (flaw == "odd")], [8], [axis])
        elif flaw == "computed":
            x = model.Neg(x)
        elif flaw == "type":
            x = model.Cast(model.Cast(model.Floor(model.Mul(x, 0.0)), to=10), to=1)
        parts = model.Split(x, axis=axis, num_outputs=2, outputs=2)[:: graph.pick([1, -1])] if flaw == "halves" else [x]
        pieces = [*pieces, *parts] if graph.chance(0.7) else [*parts, *pieces]
        pool.append(graph.shown(model.Concat(*pieces, axis=axis)))
    return model.Concat(*(model.Softmax(x) if graph.chance(0.7) else x for x in pool[-3:]), axis=axis)


def rearranged(graph):
    """Rolls, shuffles and crops of a kernel's result, which its epilogue can undo."""
    model, x = graph.model, graph.model.Softmax(graph.feed(graph.spread(n, 12, 8) for n in graph.side))
    for _ in range(graph.pick([1, 2, 4])):
        axis, start = graph.pick([0, 1, 1, 2]), graph.pick([1, 4, -3, 40])
        flaw = graph.flaw("end", "source", "step", "overlap", *[None] * 4)
        kind = graph.pick(["roll", "shuffle", "crop"])
        if kind == "roll" and flaw != "overlap":
            tail = model.Slice(x, [start], [2**63 - 1], [axis], [1])
            head = model.Slice(model.Neg(x) if flaw == "source" else x, [0], [start], [axis])
            x = model.Concat(*([head, tail] if flaw == "end" else [tail, head]), axis=axis)
        elif kind == "shuffle":
            cut = model.Reshape(x, [0, *graph.pick([(3, 4), (2, 6), (6, 2)]), -1, 2])
            x = model.Reshape(model.Transpose(cut, perm=graph.pick([[0, 2, 1, 3, 4], [0, 4, 2, 1, 3]])), [0, 12, -1])
        elif flaw == "overlap":
            x = model.Add(model.Slice(x, [1], [99], [0]), model.Slice(x, [0], [-1], [0]))
            break
        else:
            x = model.Slice(x, [graph.pick([0, 1])], [graph.pick([-1, 99])], [axis], [1 + (flaw == "step")])
            x = graph.shown(graph.either_way("Mul", x, model.Exp(x)))
            break
        x = graph.shown(model.Tanh(x)) if graph.chance(0.5) else x
    return model.Add(x, 1.0)


def gating_halves(graph):
    """One half of a product's columns meets the other."""
    model, flaw = graph.model, graph.flaw("overlap", "thirds", "rows", "reversed", "interleaved", None, None)
    x = graph.feed(graph.spread(2 * n, 8) for n in graph.side)
    both = graph.shown(model.Add(model.MatMul(x, graph.spread(8, 12) / 8), graph.spread(12)))
    cuts = {"overlap": [(0, 6, 1), (5, 11, 1)], "thirds": [(0, 4, 1), (4, 8, 1)], "reversed": [(0, 6, 1), (11, 5, -1)]}
    cuts["interleaved"] = [(0, 12, 2), (1, 12, 2)]
    halves = [model.Slice(both, [a], [b], [1], [step]) for a, b, step in cuts.get(flaw, [(0, 6, 1), (6, 12, 1)])]
    if flaw == "rows":
        halves = model.Split(both, axis=0, num_outputs=2, outputs=2)
    value, switch = graph.choices.sample(halves, 2)
    return model.Mul(value, graph.shown(model.Sigmoid(switch)))


PATTERNS = [layer_norm, rms_norm, gelu, log_softmax, batch_norm, sibling_products, attention, gated_layer]
PLACEMENTS = [joined_in_place, rearranged, rearranged, gating_halves]
