"""Models of any length in which each step builds on the sizes or the indices of the last. All sizes are free."""

import numpy as np

from tests.support.operators import Builder, noise

_END = 2**63 - 1


def _inputs(model, count, *shape):
    return [model.input(noise(*shape, seed=seed), free=True) for seed in range(count)]


def _repeated(step, *shape):
    def family(model, steps):
        [x] = _inputs(model, 1, *shape)
        for _ in range(steps):
            x = step(model, x)
        return [x]

    return family


def _with_new_inputs(step):
    def family(model, steps):
        x, *others = _inputs(model, steps + 1, 2, 3)
        for other in others:
            x = step(model, x, other)
        return [x]

    return family


def _diamond(model, x):
    return model.Add(model.Tanh(x), model.Sub(x, model.ReduceMean(x, [1])))


def _shuffle(model, x):
    groups = model.Transpose(model.Reshape(x, [0, 3, -1]), perm=[0, 2, 1])
    return model.Reshape(groups, [0, -1])


def _reinterpretation(model, x):
    return model.Reshape(model.Transpose(x), model.Shape(x))


def _roll(model, x):
    return model.Concat(model.Slice(x, [-3], [_END], [1]), model.Slice(x, [0], [-3], [1]), axis=1)


def _shift(model, x):
    return model.Slice(model.Pad(x, [0, 1, 0, 0], mode="edge"), [0], [-1], [1])


def _clipped_positions(model, steps):
    [x] = _inputs(model, 1, 9)
    length = model.Squeeze(model.Shape(x))
    positions, last = model.Range(0, length, 1), model.Sub(length, 1)
    for _ in range(steps):
        positions = model.Clip(model.Sub(positions, 1), 0, last)
    return [model.Gather(x, positions)]


def _branch(model, x):
    then, otherwise = model.body(), model.body()
    return model.If(
        model.Greater(model.ReduceSum(x, keepdims=0), 0.0),
        then_branch=then.graph(then.Neg(x)),
        else_branch=otherwise.graph(otherwise.Pad(otherwise.Abs(x), [0, 1, 0, 0])),
    )


def _loop(model, x):
    body = model.body()
    _, again, carried = body.parameter(np.int64, []), body.parameter(bool, []), body.parameter(np.float32)
    return model.Loop(2, True, x, body=body.graph(again, body.Pad(body.Neg(carried), [0, 1, 0, 0])))


def _lookups(model, steps):
    [x], order = _inputs(model, 1, 2, 5), model.input([3, 0, -1, 1, 2], free=True)
    for _ in range(steps):
        x, order = model.Gather(x, order, axis=1), model.Gather(order, order)
    return [x]


def _strides(model, steps):
    [x], stride = _inputs(model, 1, 2, 5), model.input([1])
    for _ in range(steps):
        x = model.Slice(x, [0], [_END], [1], stride)
    return [x]


def _constant_shuffles(model, steps):
    weights = noise(2, 60)
    for _ in range(steps):
        weights = _shuffle(model, weights)
    return [model.Mul(*_inputs(model, 1, 2, 60), weights)]


def _size_arithmetic(model, steps):
    x, *others = _inputs(model, steps + 1, 3)
    size = model.Shape(x)
    for other in others:
        size = model.Add(model.Min(model.Mul(size, size), model.Shape(other)), model.Mod(size, [2]))
    return [model.Tile(x, size)]


def _wide_split(model, steps):
    lengths = model.input(np.arange(steps) % 3)
    return model.Split(model.input(noise(2, int(sum(np.arange(steps) % 3))), free=True), lengths, axis=1, outputs=steps)


FAMILIES = {
    "chain": _repeated(lambda model, x: model.Mul(model.Add(x, 0.25), -1.001), 2, 7),
    "chain of broadcasts": _with_new_inputs(lambda model, x, other: model.Add(x, other)),
    "chain of expansions": _with_new_inputs(lambda model, x, other: model.Expand(x, model.Shape(other))),
    "chain of joins": _with_new_inputs(lambda model, x, other: model.Concat(x, other, axis=1)),
    "diamonds": _repeated(_diamond, 2, 7),
    "shuffles": _repeated(_shuffle, 2, 12),
    "shuffles between activations": _repeated(lambda model, x: model.Neg(_shuffle(model, x)), 2, 12),
    "reinterpretations": _repeated(_reinterpretation, 3, 7),
    "rolls": _repeated(_roll, 2, 7),
    "shifts": _repeated(_shift, 2, 70),
    "clipped positions": _clipped_positions,
    "slices": _repeated(lambda model, x: model.Slice(x, [1], [_END], [1]), 2, 70),
    "reversals": _repeated(lambda model, x: model.Slice(x, [-2], [-_END], [1], [-1]), 2, 70),
    "pads": _repeated(lambda model, x: model.Pad(x, [0, 1, 1, 0]), 2, 7),
    "reflections": _repeated(lambda model, x: model.Pad(x, [0, 2, 0, 1], mode="reflect"), 2, 7),
    "selections": _repeated(lambda model, x: model.Compress(x, model.Greater(x, -1.0)), 20),
    "branches": _repeated(_branch, 2, 7),
    "loops": _repeated(_loop, 2, 7),
    "lookups": _lookups,
    "strides": _strides,
    "shuffles of a constant": _constant_shuffles,
    "squarings": _repeated(lambda model, x: model.Tile(x, model.Shape(x)), 1),
    "convolutions": _repeated(lambda model, x: model.Conv(x, noise(2, 2, 2), strides=[2], pads=[2, 2]), 1, 2, 9),
    "size arithmetic": _size_arithmetic,
    "wide Sum": lambda model, steps: [model.Sum(*_inputs(model, steps, 2, 3))],
    "wide Concat": lambda model, steps: [model.Concat(*_inputs(model, steps, 2, 3), axis=1)],
    "wide Split": _wide_split,
}


def family_model(name, steps):
    """A builder, and the names of its outputs."""
    model = Builder()
    return model, FAMILIES[name](model, steps)
