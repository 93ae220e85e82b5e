"""Seeded random graphs, each valid for several sets of inputs.

A size is a tuple with an entry for each run. Values are small whole numbers, so that no order of arithmetic changes a
result, and a comparison or a sort cannot go either way. What is not whole is only moved about.
"""

import math
import operator
import random
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto, helper

from tests.support.operators import Builder

RUNS = 4
# The first run's sizes agree, as a compiler would guess. In the others they broadcast, or are empty.
_FREE_SIZES = [(5, 3, 0, 1), (5, 1, 1, 7), (5, 3, 1, 1), (4, 2, 6, 1), (4, 1, 6, 0), (8, 18, 1, 2)]
_FIXED_SIZES = [1, 2, 3, 4, 4, 8, 20]
_MOST_ELEMENTS = 3000
_LARGEST = 2048  # float16 holds every whole number up to this
_SMALL = 3
_END = 2**63 - 1
_ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: math.trunc(a / b),
    "Mod": operator.mod,
    "Min": min,
    "Max": max,
}


def each(function, *sizes):
    return tuple(int(function(*run)) for run in zip(*sizes, strict=True)) if sizes else (function(),) * RUNS


def fixed(size):
    return (size,) * RUNS


def product(sizes):
    return each(lambda *run: math.prod(run), *sizes)


def is_fixed(size):
    return len(set(size)) == 1


def put(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast(*shapes):
    """None where some run's shapes do not fit together."""
    try:
        runs = [np.broadcast_shapes(*([size[run] for size in shape] for shape in shapes)) for run in range(RUNS)]
    except ValueError:
        return None
    return tuple(zip(*runs, strict=True))


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    bound: float | None  # of its magnitude; None where it is not whole

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_ever_empty(self):
        return 0 in product(self.shape)


class RandomGraph:
    """Each method named `move_*` or `compute_*` adds a few nodes after a value, or gives None if it does not apply."""

    def __init__(self, seed, steps):
        self.choices, self.data = random.Random(seed), np.random.default_rng(seed)
        self.dtype = np.dtype(self.choices.choice([np.float32, np.float32, np.float16]))
        self.freedom = self.choices.choice([0, 0.3, 0.45, 0.7])  # how often a size is free
        self.model = self.nodes = Builder(18)
        self.runs, self.pool, self.depth = [[] for _ in range(RUNS)], [], 0
        for _ in range(3):
            self.pool.append(self.input([self.size() for _ in range(self.choices.choice([1, 2, 2, 3, 3, 4]))]))
        self.pool.append(self.constant([fixed(self.choices.choice(_FIXED_SIZES)) for _ in range(2)]))
        self.extend(steps)
        read = {name for node in self.model.nodes for name in node.input}
        self.outputs = [*dict.fromkeys(v.name for v in self.pool if v.name not in read or self.chance(0.1))]

    def check(self, device, open_session=None):
        options = {"fp16_enable": "1"} if self.dtype == np.float32 and self.chance(0.25) else {}
        return self.model.check(device, *self.outputs, also=self.runs[1:], open_session=open_session, **options)

    def chance(self, probability):
        return self.choices.random() < probability

    def size(self):
        return (
            self.choices.choice(_FREE_SIZES) if self.chance(self.freedom) else fixed(self.choices.choice(_FIXED_SIZES))
        )

    def numbers(self, shape, bound=_SMALL):
        return self.data.integers(-bound, bound + 1, shape).astype(self.dtype)

    def feed(self, arrays):
        arrays = [np.asarray(array) for array in arrays]
        for run, array in zip(self.runs, arrays, strict=True):
            run.append(array)
        free = [axis for axis in range(arrays[0].ndim) if len({array.shape[axis] for array in arrays}) > 1]
        return self.model.input(arrays[0], free)

    def input(self, shape):
        return Value(
            self.feed(self.numbers([size[run] for size in shape]) for run in range(RUNS)), tuple(shape), _SMALL
        )

    def constant(self, shape, bound=_SMALL):
        return Value(self.nodes._name(self.numbers([size[0] for size in shape], bound)), tuple(shape), bound)

    def operand(self, shape):
        return self.constant(shape) if all(map(is_fixed, shape)) and self.chance(0.6) else self.input(shape)

    def integers(self, *sizes):
        """A vector, which is a constant if it can be, or now and then an input all the same."""
        if all(map(is_fixed, sizes)) and (not sizes or self.chance(0.9)):
            return np.array([size[0] for size in sizes], np.int64)
        return self.feed(np.array([size[run] for size in sizes], np.int64) for run in range(RUNS))

    def other(self, fits, whole=True):
        candidates = [value for value in self.pool if (value.bound is not None or not whole) and fits(value)]
        return self.choices.choice(candidates) if candidates else None

    def axis(self, x):
        return self.choices.randrange(x.rank)

    def cast(self, name):
        return self.nodes.Cast(name, to=helper.np_dtype_to_tensor_dtype(self.dtype))

    def extend(self, steps):
        for _ in range(steps):
            self.step(self.pool[-1] if self.chance(0.55) else self.choices.choice(self.pool))

    def step(self, x):
        kinds = ("move_",) if x.bound is None or self.chance(0.4) else ("compute_",)
        names = [name for name in vars(RandomGraph) if name.startswith(kinds)]
        while True:
            before = len(self.nodes.nodes)
            y = getattr(self, self.choices.choice(names + ["compute_binary"] * 5 * (kinds == ("compute_",))))(x)
            if y is not None:
                break
        if max(product(y.shape)) > _MOST_ELEMENTS or y.rank > 5 or (y.bound or 0) > _LARGEST:
            del self.nodes.nodes[before:]
            return x
        self.pool.append(y)
        return y

    def arithmetic(self, depth):
        """A vector of one integer that is worked out from sizes, inputs and constants, and its value in each run."""
        nodes = self.nodes
        if depth == 0:
            if self.chance(0.5) and (x := self.other(lambda y: y.rank, whole=False)):
                axis = self.axis(x)
                return nodes.Gather(nodes.Shape(x.name), [axis]), x.shape[axis]
            value = tuple(self.choices.choices(range(-4, 6), k=RUNS))
            value = value if self.chance(0.4) else fixed(value[0])
            return nodes._name(self.integers(value)), value
        (a, a_value), (b, b_value) = self.arithmetic(depth - 1), self.arithmetic(self.choices.randrange(depth))
        op_type = self.choices.choice([*_ARITHMETIC])
        if op_type in ("Div", "Mod") and 0 in b_value:
            name = nodes.Where(nodes.Less(a, b), nodes.Neg(a), nodes.Abs(b))
            return name, each(lambda p, q: -p if p < q else abs(q), a_value, b_value)
        return nodes.node(op_type, a, b), each(_ARITHMETIC[op_type], a_value, b_value)

    def move_by_arithmetic(self, x):
        if not x.rank:
            return None
        axis, (start, starts), (end, ends) = self.axis(x), self.arithmetic(2), self.arithmetic(3)
        size = each(lambda n, *cut: len(range(n)[slice(*cut)]), x.shape[axis], starts, ends)
        name = self.nodes.Concat(self.nodes.Slice(x.name, start, end, [axis]), x.name, axis=axis)
        return Value(name, put(x.shape, axis, each(operator.add, size, x.shape[axis])), x.bound)

    def compute_with_arithmetic(self, x):
        name, value = self.arithmetic(3)
        shape = broadcast(x.shape, [fixed(1)])
        return Value(self.nodes.Add(x.name, self.cast(name)), shape, x.bound + max(map(abs, value)))

    def move_transpose(self, x):
        order = self.choices.sample(range(x.rank), x.rank)
        if x.rank > 1:
            return Value(self.nodes.Transpose(x.name, perm=order), tuple(x.shape[axis] for axis in order), x.bound)
        return None

    def move_unsqueeze(self, x):
        axis = self.choices.randint(0, x.rank)
        shape = (*x.shape[:axis], fixed(1), *x.shape[axis:])
        return Value(self.nodes.Unsqueeze(x.name, [axis]), shape, x.bound)

    def move_squeeze(self, x):
        if fixed(1) not in x.shape:
            return None
        axis = x.shape.index(fixed(1))
        return Value(self.nodes.Squeeze(x.name, [axis]), put(x.shape, axis), x.bound)

    def move_flatten(self, x):
        axis = self.choices.randint(0, x.rank)
        return Value(self.nodes.Flatten(x.name, axis=axis), (product(x.shape[:axis]), product(x.shape[axis:])), x.bound)

    def move_reshape(self, x):
        """The new shape is worked out from the old, as an exporter would."""
        nodes, pieces = self.nodes, []
        for axis in self.choices.sample(range(x.rank), x.rank) if self.chance(0.3) else range(x.rank):
            size, name = x.shape[axis], nodes.Shape(x.name, start=axis, end=axis + 1)
            if all(run % 2 == 0 for run in size) and self.chance(0.6):
                pieces += (fixed(2), [2]), (each(lambda n: n // 2, size), nodes.Div(name, [2]))
            elif pieces and self.chance(0.5):
                last, last_name = pieces.pop()
                pieces.append((product([last, size]), nodes.Mul(last_name, name)))
            else:
                pieces.append((size, name))
        if not pieces:
            return None
        sizes, names = map(list, zip(*pieces, strict=True))
        inferred = not x.is_ever_empty and self.chance(0.5)
        if inferred:
            names[self.choices.randrange(len(names))] = [-1]
        shape = nodes.Concat(*names, axis=0)
        return Value(nodes.Reshape(x.name, shape, allowzero=int(not inferred)), tuple(sizes), x.bound)

    def move_slice(self, x):
        if not x.rank:
            return None
        axis = self.axis(x)
        cuts = [(1, _END, 1), (0, -1, 1), (0, 1, 1), (0, _END, 2), (-1, -_END, -1), (-2, 9, 1), (1, 5, 3), (4, 8, 1)]
        cut = [self.choices.choice(cuts)] * RUNS if self.chance(0.8) else self.choices.choices(cuts, k=RUNS)
        starts, ends, steps = zip(*cut, strict=True)
        size = each(lambda n, *parts: len(range(n)[slice(*parts)]), x.shape[axis], starts, ends, steps)
        name = self.nodes.Slice(x.name, self.integers(starts), self.integers(ends), [axis], self.integers(steps))
        return Value(name, put(x.shape, axis, size), x.bound)

    def move_split(self, x):
        even = [axis for axis, size in enumerate(x.shape) if all(run and run % 2 == 0 for run in size)]
        if not even:
            return None
        axis = self.choices.choice(even)
        shape = put(x.shape, axis, each(lambda n: n // 2, x.shape[axis]))
        halves = self.nodes.Split(x.name, outputs=2, axis=axis, num_outputs=2)
        return Value(self.nodes.Max(halves[0], self.nodes.Neg(halves[1])), shape, x.bound)

    def move_concat(self, x):
        if not x.rank:
            return None
        axis = self.axis(x)
        y = self.other(lambda y: y.rank == x.rank and put(y.shape, axis) == put(x.shape, axis))
        pieces = [x, y if y and self.chance(0.7) else self.operand(put(x.shape, axis, self.size()))]
        pieces = self.choices.sample(pieces, 2) + [x] * self.chance(0.2)
        size = each(lambda *run: sum(run), *(piece.shape[axis] for piece in pieces))
        bound = x.bound and max(piece.bound for piece in pieces)
        return Value(self.nodes.Concat(*(p.name for p in pieces), axis=axis), put(x.shape, axis, size), bound)

    def move_pad(self, x):
        if not x.rank or x.is_ever_empty:
            return None
        axis, before, after = self.axis(x), self.choices.randint(0, 2), self.choices.randint(0, 4)
        mode = self.choices.choice(["constant", "edge"] + ["reflect"] * (min(x.shape[axis]) > max(before, after)))
        pads = self.integers(fixed(before), fixed(after))
        name = self.nodes.Pad(x.name, pads, self.numbers((), 1), [axis], mode=mode)
        return Value(name, put(x.shape, axis, each(lambda n: n + before + after, x.shape[axis])), x.bound)

    def move_expand(self, x):
        like = self.other(lambda y: broadcast(x.shape, y.shape) not in (None, x.shape), whole=False)
        if like is None or x.is_ever_empty or like.is_ever_empty:
            return None
        return Value(self.nodes.Expand(x.name, self.nodes.Shape(like.name)), broadcast(x.shape, like.shape), x.bound)

    def move_tile(self, x):
        if not x.rank:
            return None
        counts = put((fixed(1),) * x.rank, self.axis(x), self.choices.choice([fixed(2), (2, 1, 3, 1)]))
        shape = tuple(product(pair) for pair in zip(x.shape, counts, strict=True))
        return Value(self.nodes.Tile(x.name, self.integers(*counts)), shape, x.bound)

    def move_gather(self, x):
        axes = [axis for axis, size in enumerate(x.shape) if min(size)]
        if not axes:
            return None
        axis, shape = self.choices.choice(axes), [self.size() for _ in range(self.choices.choice([0, 1, 1, 2]))]
        limit = min(x.shape[axis])
        runs = [np.asarray(self.data.integers(-limit, limit, [size[run] for size in shape])) for run in range(RUNS)]
        indices = runs[0] if all(map(is_fixed, shape)) and self.chance(0.7) else self.feed(runs)
        return Value(self.nodes.Gather(x.name, indices, axis=axis), put(x.shape, axis, *shape), x.bound)

    def move_compress(self, x):
        if not x.rank or self.chance(0.6):
            return None
        axis = self.axis(x)
        masks = [self.data.random(size) < 0.7 for size in x.shape[axis]]
        name = self.nodes.Compress(x.name, self.feed(masks), axis=axis)
        return Value(name, put(x.shape, axis, each(np.sum, masks)), x.bound)

    def move_resize(self, x):
        if not x.rank or x.is_ever_empty:
            return None
        axis, scale = self.axis(x), self.choices.choice([2, 3, 0.5])
        if scale * min(x.shape[axis]) < 1:
            return None
        scales = np.float32(put([1] * x.rank, axis, scale))
        size = each(lambda n: n * scale, x.shape[axis])
        return Value(self.nodes.Resize(x.name, None, scales), put(x.shape, axis, size), x.bound)

    def move_triangle(self, x):
        return replace(x, name=self.nodes.Trilu(x.name, upper=self.choices.randint(0, 1))) if x.rank > 1 else None

    def move_unary(self, x):
        return replace(x, name=self.nodes.node(self.choices.choice(["Relu", "Neg", "Abs", "Identity"]), x.name))

    def compute_binary(self, x):
        y = self.other(lambda y: broadcast(x.shape, y.shape) is not None)
        if self.chance(0.4):
            sizes = x.shape[self.choices.randint(0, x.rank) :]
            y = self.operand([self.choices.choice([size, size, fixed(1), (size[0], 1, size[2], 1)]) for size in sizes])
        (a, b), nodes = self.choices.sample([x, y], 2), self.nodes
        op_type = self.choices.choice(["Add", "Sub", "Mul", "Max", "Min", "Less", "Where", "integers"])
        if op_type == "Less":
            name = self.cast(nodes.Less(a.name, b.name))
        elif op_type == "Where":
            name = nodes.Where(nodes.Greater(a.name, b.name), nodes.Neg(a.name), b.name)
        elif op_type == "integers":
            name = self.cast(nodes.Add(*(nodes.Cast(v.name, to=TensorProto.INT32) for v in (a, b))))
        else:
            name = nodes.node(op_type, a.name, b.name)
        return Value(name, broadcast(a.shape, b.shape), a.bound * b.bound if op_type == "Mul" else a.bound + b.bound)

    def compute_clip(self, x):
        return Value(self.nodes.Clip(x.name, self.dtype.type(-2), self.dtype.type(_SMALL)), x.shape, _SMALL)

    def compute_reduction(self, x):
        if not x.rank:
            return None
        axes, keepdims = self.choices.sample(range(x.rank), self.choices.randint(1, x.rank)), self.chance(0.5)
        op_type = "ReduceSum" if x.is_ever_empty else self.choices.choice(["ReduceSum", "ReduceMax", "ReduceL1"])
        kept = (fixed(1) if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes)
        terms = 1 if op_type == "ReduceMax" else max(*product([x.shape[axis] for axis in axes]), 1)
        name = self.nodes.node(op_type, x.name, self.integers(*map(fixed, axes)), keepdims=int(keepdims))
        return Value(name, tuple(kept), x.bound * terms)

    def compute_order(self, x):
        if not x.rank or x.is_ever_empty:
            return None
        axis = self.axis(x)
        if self.chance(0.7):
            name = self.nodes.ArgMax(x.name, axis=axis, select_last_index=self.choices.randint(0, 1))
            return Value(self.cast(name), put(x.shape, axis, fixed(1)), max(x.shape[axis]))
        k = min(*x.shape[axis], 3)
        values, places = self.nodes.TopK(x.name, [k], outputs=2, axis=axis)
        name = self.nodes.Add(values, self.cast(places))
        return Value(name, put(x.shape, axis, fixed(k)), x.bound + max(x.shape[axis]))

    def compute_running_sum(self, x):
        if not x.rank:
            return None
        axis, flags = self.axis(x), {name: self.choices.randint(0, 1) for name in ("exclusive", "reverse")}
        return Value(self.nodes.CumSum(x.name, axis, **flags), x.shape, x.bound * max(*x.shape[axis], 1))

    def compute_positions(self, x):
        if not x.rank:
            return None
        length = self.nodes.Gather(self.nodes.Shape(x.name), -1)
        name = self.nodes.Add(x.name, self.cast(self.nodes.Range(0, length, 1)))
        return Value(name, x.shape, x.bound + max(x.shape[-1]))

    def compute_product(self, x):
        if not x.rank or x.is_ever_empty:
            return None

        def fits(y):
            batches = broadcast(x.shape[:-2], y.shape[:-2])
            return y.rank > 1 and y.shape[-2] == x.shape[-1] and not y.is_ever_empty and batches is not None

        y = self.other(fits)
        y = y if y and self.chance(0.7) else self.operand([x.shape[-1], fixed(self.choices.choice(_FIXED_SIZES))])
        shape = (*broadcast(x.shape[:-2], y.shape[:-2]), *x.shape[-2:-1], y.shape[-1])
        return Value(self.nodes.MatMul(x.name, y.name), shape, x.bound * y.bound * max(x.shape[-1]))

    def compute_window(self, x):
        if x.rank not in (3, 4) or x.is_ever_empty:
            return None
        space, taps, stride = x.rank - 2, self.choices.choice([1, 3]), self.choices.choice([1, 1, 2])
        window = {"kernel_shape": [taps] * space, "pads": [taps // 2] * 2 * space, "strides": [stride] * space}
        pixels = [each(lambda n: (n - 1) // stride + 1, size) for size in x.shape[2:]]
        if not is_fixed(x.shape[1]) or self.chance(0.3):
            return Value(self.nodes.MaxPool(x.name, **window), (*x.shape[:2], *pixels), x.bound)
        channels = x.shape[1][0]
        group = channels if self.chance(0.4) else 1
        filters = fixed(group * self.choices.choice([1, 2] if group > 1 else [3, 8]))
        weights = self.constant([filters, fixed(channels // group), *[fixed(taps)] * space], 1)
        name = self.nodes.Conv(x.name, weights.name, self.constant([filters]).name, group=group, **window)
        return Value(name, (x.shape[0], filters, *pixels), x.bound * channels // group * taps**space + _SMALL)

    def compute_transposed_window(self, x):
        if x.rank not in (3, 4) or x.is_ever_empty or not is_fixed(x.shape[1]):
            return None
        space, taps, filters = x.rank - 2, self.choices.choice([2, 3]), fixed(self.choices.choice([1, 4]))
        weights = self.constant([x.shape[1], filters, *[fixed(taps)] * space], 1)
        pixels = [each(lambda n: 2 * n - 2 + taps, size) for size in x.shape[2:]]
        name = self.nodes.ConvTranspose(x.name, weights.name, strides=[2] * space)
        return Value(name, (x.shape[0], filters, *pixels), x.bound * x.shape[1][0] * 2**space)

    def compute_scatter(self, x):
        if not x.rank or x.is_ever_empty:
            return None
        count, limit = self.size(), min(x.shape[0])
        indices = self.feed(self.data.integers(-limit, limit, (length, 1)) for length in count)
        updates = self.operand([count, *x.shape[1:]])
        return Value(self.nodes.ScatterND(x.name, indices, updates.name), x.shape, max(x.bound, _SMALL))

    def compute_attention(self, x):
        """The values are positive, so that no sum cancels."""
        if x.rank < 2 or x.is_ever_empty or x.bound > 8:
            return None
        nodes, swap = self.nodes, [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        scores = nodes.Mul(nodes.MatMul(x.name, nodes.Transpose(x.name, perm=swap)), self.dtype.type(1 / 256))
        if self.chance(0.5):
            scores = nodes.Add(scores, self.operand([x.shape[-2]]).name)
        return Value(nodes.MatMul(nodes.Softmax(scores), nodes.Abs(x.name)), x.shape, None)

    def compute_softmax(self, x):
        if not x.rank or x.bound > 16:
            return None
        return Value(self.nodes.Softmax(x.name, axis=self.axis(x)), x.shape, None)

    def compute_repeated_layers(self, x):
        """The same choices twice, with other constants."""
        if self.depth > 1:
            return None
        state, pool, results = self.choices.getstate(), self.pool, []
        self.depth += 2
        for _ in range(2):
            self.choices.setstate(state)
            self.pool = [*pool]
            y = x
            for _ in range(3):
                y = self.step(y)
            results.append(y)
        self.pool, self.depth = pool, self.depth - 2
        if self.depth == 0 and max(product(y.shape)) <= _MOST_ELEMENTS and y.rank <= 5 and (y.bound or 0) <= _LARGEST:
            pool.append(results[0])
        return y

    def within(self, body, start, steps):
        """Adds nodes to a subgraph, and gives the values that it then has, oldest first."""
        outer = self.nodes, self.pool
        self.nodes, self.pool, self.depth = body, [*self.pool, start], self.depth + 1
        self.extend(steps)
        values = self.pool[len(outer[1]) :]
        (self.nodes, self.pool), self.depth = outer, self.depth - 1
        return values

    def compute_if(self, x):
        if self.depth > 1:
            return None
        taken, sides = [self.chance(0.5) for _ in range(RUNS)], []
        for _ in range(2):
            body = self.nodes.body()
            y = [value for value in self.within(body, x, 3) if value.rank == x.rank][-1]
            sides.append((body.graph(y.name), y))
        (then, a), (otherwise, b) = sides
        condition = self.feed(taken) if self.chance(0.5) else self.nodes.Less(0.5, self.feed(np.float32(taken)))
        shape = tuple(each(lambda t, p, q: p if t else q, taken, *pair) for pair in zip(a.shape, b.shape, strict=True))
        name = self.nodes.If(condition, then_branch=then, else_branch=otherwise)
        return Value(name, shape, a.bound and b.bound and max(a.bound, b.bound))

    def compute_loop(self, x):
        """It carries one value of a steady shape and one that grows, and stacks a third."""
        if self.depth > 1 or not x.rank:
            return None
        turns, body, axis = self.choices.choice([(2, 0, 1, 3), (3, 1, 2, 2), fixed(2)]), self.nodes.body(), self.axis(x)
        _, proceeds = body.parameter(np.int64, ()), body.parameter(bool, ())
        steady, growing = body.parameter(self.dtype), body.parameter(self.dtype)
        values = self.within(body, Value(steady, x.shape, max(x.bound, _SMALL)), 3)
        term = [v for v in values if v.bound is not None and broadcast(v.shape, x.shape) == x.shape][-1]
        following = body.Clip(body.Sub(term.name, body.Neg(steady)), self.dtype.type(-_SMALL), self.dtype.type(2))
        graph = body.graph(proceeds, following, body.Concat(growing, following, axis=axis), values[-1].name)
        limit = np.int64(turns[0]) if is_fixed(turns) else self.feed(np.int64(turns))
        last, grown, stack = self.nodes.Loop(limit, np.True_, x.name, x.name, outputs=3, body=graph)
        length = each(lambda n, t: n * (t + 1), x.shape[axis], turns)
        results = [Value(last, x.shape, values[0].bound), Value(grown, put(x.shape, axis, length), values[0].bound)]
        if min(turns):  # with no turns, the specification leaves a stack's shape open
            results.append(Value(stack, (turns, *values[-1].shape), values[-1].bound))
        return self.choices.choice(results)
