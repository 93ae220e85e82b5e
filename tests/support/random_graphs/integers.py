"""Integer arithmetic of every width on sizes, constants and data: the host, the compiler and a kernel must agree.

NumPy is the reference, since the CPU provider lacks many narrow types, and takes some integers through a float.
"""

import numpy as np

from tests.support.random_graphs.exact import ExactGraph
from tests.support.random_graphs.sizes import FREE_SIZES, RUNS

_TYPES = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int32, np.uint32, np.int64, np.int64, np.uint64]
_BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseXor": np.bitwise_xor,
}
_COMPARISONS = {"Less": np.less, "GreaterOrEqual": np.greater_equal, "Equal": np.equal}


class IntegerGraph(ExactGraph):
    def __init__(self, seed, expressions):
        super().__init__(seed)
        self.vectors = [self.input(np.zeros(n, np.float32) for n in self.pick(FREE_SIZES)) for _ in range(2)]
        for _ in range(expressions):
            x = self.expression(np.dtype(self.pick(_TYPES)), self.choices.randint(2, 4))
            self.output(self.pick([self.as_size, self.as_wide, self.as_wide, lambda same: same])(x))

    def as_wide(self, x):
        return self.cast(x, self.pick([np.int64, np.int64, np.float32, np.float64, bool]))

    def as_size(self, x):
        """The host then needs the value: as the start of a slice, however far out, or its remainder as a length."""
        if self.chance(0.4):
            cut = self.constant(np.arange(9)), self.cast(x, np.int64), self.constant([7])
            return self.apply("Slice", lambda a, start, end: a[int(start[0]) : int(end[0])], *cut)
        size = self.cast(self.apply("Mod", np.mod, x, self.constant(np.array([7], x.dtype))), np.int64)
        return self.apply("Expand", lambda a, shape: np.broadcast_to(a, shape), self.constant(np.int32(1)), size)

    def number(self, dtype):
        """A vector of one element: small, near an end of the range, or anywhere in it."""
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        numbers = [self.choices.randint(max(low, -4), 9), self.choices.randint(low, high)] * 2
        return np.array([self.pick([*numbers, low, high, high - 1, high // 2 + 1])], dtype)

    def leaf(self, dtype):
        if self.chance(0.5):
            size = self.apply("Shape", lambda a: np.int64(a.shape), self.pick(self.vectors))
            size = self.scaled(size) if self.chance(0.2) else size
            return size if size.dtype == dtype else self.cast(size, dtype)
        if self.chance(0.8):
            return self.constant(self.number(dtype))
        return self.input(self.number(dtype) for _ in range(RUNS))

    def scaled(self, size):
        """Through a float, as exporters write it, by a factor that brings some sizes next to a whole number."""
        dtype, factor = self.pick([np.float16, np.float32, np.float64]), self.pick([1 / 3, 1 / 6, 0.2, 0.6, 1 / 7, 1.4])
        op_type, function = self.pick([("Mul", np.multiply), ("Div", np.divide)])
        x = self.apply(op_type, function, self.cast(size, dtype), self.constant(dtype(factor)))
        return self.apply(*self.pick([("Floor", np.floor), ("Ceil", np.ceil), ("Identity", np.array)]), x)

    def expression(self, dtype, depth):
        if depth == 0:
            return self.leaf(dtype)
        if self.chance(0.15):
            return self.cast(self.expression(np.dtype(self.pick(_TYPES)), depth - 1), dtype)
        forms = [self.binary] * 5 + [self.quotient, self.quotient, self.choice, self.unary, self.total]
        return self.pick(forms)(self.expression(dtype, depth - 1), self.choices.randrange(depth))

    def binary(self, a, depth):
        op_type = self.pick([*_BINARY, "Mul", "Mul", "Add"])
        return self.apply(op_type, _BINARY[op_type], *self.choices.sample([a, self.expression(a.dtype, depth)], 2))

    def quotient(self, a, depth):
        b = self.expression(a.dtype, depth)
        if any(int(divisor[0]) in (0, -1) for divisor in b.arrays):  # undefined, or may be
            return self.apply("Sub", np.subtract, a, b)
        if self.chance(0.5):
            return self.apply("Div", lambda p, q: (p - np.fmod(p, q)) // q, a, b)
        fmod = self.pick([0, 1])
        return self.apply("Mod", np.fmod if fmod else np.mod, a, b, fmod=fmod)

    def choice(self, a, depth):
        op_type, b = self.pick([*_COMPARISONS]), self.expression(a.dtype, depth)
        condition = self.apply(op_type, _COMPARISONS[op_type], a, b)
        if self.chance(0.3):
            return self.branch(condition, ("BitwiseNot", np.invert), ("Identity", np.array), a)
        return self.apply("Where", np.where, condition, self.leaf(a.dtype), a)

    def unary(self, a, depth):
        if a.dtype.kind == "u":
            count = self.constant(np.array([self.choices.randrange(8 * a.dtype.itemsize)], a.dtype))
            direction, function = self.pick([("LEFT", np.left_shift), ("RIGHT", np.right_shift)])
            return self.apply("BitShift", function, a, count, direction=direction)
        return self.apply(*self.pick([("Neg", np.negative), ("Abs", np.abs), ("Sign", np.sign)]), a)

    def total(self, a, depth):
        if a.dtype.itemsize < 4:
            return self.apply("BitwiseNot", np.invert, a)
        if a.dtype.kind == "i" and self.chance(0.3):
            return self.apply("Pow", np.power, a, self.constant(a.dtype.type(self.pick([2, 3]))))
        both = self.apply("Concat", lambda *parts: np.concatenate(parts), a, self.expression(a.dtype, depth), axis=0)
        op_type, function = self.pick([("ReduceSum", np.add), ("ReduceProd", np.multiply), ("ReduceMax", np.maximum)])
        return self.apply(op_type, lambda v: function.reduce(v, dtype=v.dtype, keepdims=True), both)
