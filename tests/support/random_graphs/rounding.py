"""Half types next to casts and step functions.

The CPU provider is no reference here: it lacks bfloat16, and hands float16 on in float32 wherever it has no kernel for
it. Nor is the rounding between two inexact operations defined. So each value goes through one inexact operation, then
some exact ones, and then a step, which must see it rounded. That leaves one right answer, which NumPy gives.
"""

import ml_dtypes
import numpy as np

from tests.support.random_graphs.exact import ExactGraph
from tests.support.random_graphs.sizes import END, RUNS, each, fixed, in_each_run

_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_STEPS = {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}
_COMPARISONS = {"Less": np.less, "Greater": np.greater, "Equal": np.equal, "LessOrEqual": np.less_equal}


class RoundingGraph(ExactGraph):
    def __init__(self, seed, chains):
        super().__init__(seed)
        self.dtype = np.dtype(self.pick([np.float16, np.float16, ml_dtypes.bfloat16]))
        self.shapes = in_each_run([each(lambda n: max(n, 1), self.size()), fixed(self.pick([5, 8, 24]))])
        sources = [self.arithmetic, self.arithmetic, self.narrowing, self.matrix_product, self.row_sums]
        steps = [self.whole, self.converted, self.compared, self.remainder, self.ranked, self.in_a_branch]
        for _ in range(chains):
            is_extreme = self.chance(0.15)
            x = self.out_of_range() if is_extreme else self.pick(sources)()
            for _ in range(self.pick([0, 0, 1, 1, 2, 3])):
                x = self.pick([self.unary, self.view, self.joined, self.selected])(x)
            if self.chance(0.3):
                self.output(x)
            self.output(self.classified(x) if is_extreme else self.pick(steps)(x))

    def wide(self, function):
        """It computes in float32 and rounds once. For + - * and /, that equals rounding the exact result."""
        return lambda *arrays: function(*(a.astype(np.float32) for a in arrays)).astype(self.dtype)

    def operand(self, draw, dtype=None):
        if len(set(self.shapes)) == 1 and self.chance(0.3):  # for the compiler to fold
            return self.constant(draw(self.shapes[0]).astype(dtype or self.dtype))
        return self.input(draw(shape).astype(dtype or self.dtype) for shape in self.shapes)

    def scalar(self, number):
        return self.constant(np.array(number, self.dtype))

    def arithmetic(self):
        """Tenths, which come out next to whole numbers."""
        op_type = self.pick([*_ARITHMETIC])
        x = self.operand(lambda shape: self.data.integers(-40, 40, shape) / 10)
        other = self.scalar({"Mul": self.pick([10, 5, 30]), "Div": 0.1}.get(op_type, self.pick([0.1, 7.7, 100.3])))
        return self.apply(op_type, self.wide(_ARITHMETIC[op_type]), x, other)

    def out_of_range(self):
        """Products that float32 holds, of which float16 makes infinity or 0."""
        factor = self.pick([300, 1e-4])
        x = self.operand(lambda shape: self.data.integers(-2, 3, shape) * factor)
        return self.apply("Mul", self.wide(np.multiply), x, self.scalar(factor))

    def narrowing(self):
        if self.chance(0.3):
            return self.cast(self.operand(lambda shape: self.data.integers(-9000, 9000, shape), np.int32), self.dtype)
        x = self.operand(lambda shape: self.data.integers(-9, 9, shape) + self.data.normal(0, 1e-3, shape), np.float32)
        return self.cast(x, self.dtype)

    def eighths(self, shape):
        """Their sums of products are exact in float32, in any order, but have too many digits for a half type."""
        return self.data.integers(-120, 120, shape) / 8

    def matrix_product(self):
        weights = self.constant(self.eighths((self.shapes[0][1], self.pick([3, 16]))).astype(self.dtype))
        return self.apply("MatMul", self.wide(np.matmul), self.operand(self.eighths), weights)

    def row_sums(self):
        x = self.operand(lambda shape: self.eighths(shape) * 2.0 ** self.data.integers(-4, 4, shape))
        if self.chance(0.5):
            return self.apply("CumSum", self.wide(lambda a, _: a.cumsum(1)), x, self.constant(np.int64(1)))
        return self.apply("ReduceSum", self.wide(lambda a, _: a.sum(1, keepdims=True)), x, self.constant([1]))

    def unary(self, x):
        op_type, function = self.pick([("Neg", np.negative), ("Abs", np.abs), ("Relu", lambda a: np.maximum(a, 0))])
        return self.apply(op_type, self.wide(function), x)

    def view(self, x):
        if self.chance(0.5):
            return self.apply("Transpose", np.transpose, x)
        if self.chance(0.5):
            return self.apply("Pad", lambda a, _: np.pad(a, 1), x, self.constant([1] * 4))
        return self.apply("Slice", lambda a, *_: a[:, ::-1], x, *(self.constant([n]) for n in (-1, -END, 1, -1)))

    def joined(self, x):
        axis = self.pick([0, 1])
        return self.apply("Concat", lambda *parts: np.concatenate(parts, axis), x, self.unary(x), axis=axis)

    def selected(self, x):
        if self.chance(0.3):
            return self.apply("Max", self.wide(np.maximum), x, self.scalar(-1.5))
        if self.chance(0.3):
            return self.apply("ReduceMax", self.wide(lambda a, _: a.max(1, keepdims=True)), x, self.constant([1]))
        mask = self.input(self.data.random(a.shape) < 0.8 for a in x.arrays)
        return self.apply("Where", np.where, mask, x, self.scalar(0.3))

    def whole(self, x):
        op_type = self.pick([*_STEPS])
        return self.apply(op_type, self.wide(_STEPS[op_type]), x)

    def classified(self, x):
        if self.chance(0.3):
            return self.cast(x, bool)
        return self.apply(*self.pick([("IsInf", np.isinf), ("Sign", self.wide(np.sign))]), x)

    def in_a_branch(self, x):
        condition = self.input(self.chance(0.5) for _ in range(RUNS))
        return self.branch(condition, ("Floor", self.wide(np.floor)), ("Ceil", self.wide(np.ceil)), x)

    def converted(self, x):
        return self.cast(x, self.pick([np.int32, np.int64, np.float32, np.float32, np.float64]))

    def compared(self, x):
        """With its own rounded value, which an unrounded one misses on either side."""
        op_type = self.pick([*_COMPARISONS])
        return self.apply(op_type, _COMPARISONS[op_type], *self.choices.sample([x, self.input(x.arrays)], 2))

    def remainder(self, x):
        return self.apply("Mod", self.wide(np.fmod), x, self.scalar(self.pick([1, 0.5, 3])), fmod=1)

    def ranked(self, x):
        """Beside its own rounded value, so that each pair is a tie."""
        last, parts = self.pick([0, 1]), self.choices.sample([x, self.input(x.arrays)], 2)
        parts = [self.apply("Unsqueeze", lambda a, _: a[None], part, self.constant([0])) for part in parts]
        pairs = self.apply("Concat", lambda *arrays: np.concatenate(arrays), *parts, axis=0)
        op_type = self.pick(["ArgMax", "ArgMin"])
        return self.apply(op_type, lambda a: np.full(a[:1].shape, last), pairs, axis=0, select_last_index=last)
