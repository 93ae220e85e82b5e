"""Graphs of many operators, against the CPU provider.

Values are small whole numbers, so that no order of arithmetic changes a result, and a comparison or a sort cannot go
either way. What is not whole is only moved about.
"""

import numpy as np
from onnx import helper

from tests.support.random_graphs import computation, control_flow, movement, sequences, size_arithmetic
from tests.support.random_graphs.seeded import SeededGraph
from tests.support.random_graphs.sizes import FIXED_SIZES, RUNS, fixed, is_fixed
from tests.support.random_graphs.values import SMALL, Value, steps_of

_STEPS = steps_of(movement, computation, size_arithmetic, control_flow, sequences)
_STEPS += [computation.binary] * 5 + [computation.window] * 3  # the commonest, and one that seldom applies


class RandomGraph(SeededGraph):
    """Every third step is one of the `favoured`, if one of them applies."""

    def __init__(self, seed, steps, favoured=()):
        super().__init__(seed)
        self.dtype = np.dtype(self.pick([np.float32, np.float32, np.float16]))
        self.nodes, self.pool, self.depth = self.model, [], 0
        for _ in range(3):
            self.pool.append(self.input([self.size() for _ in range(self.pick([1, 2, 2, 3, 3, 4]))]))
        self.pool.append(self.constant([fixed(self.pick(FIXED_SIZES)) for _ in range(2)]))
        for number in range(steps):
            self.step(self.operand_of_next_step(), favoured if number % 3 == 0 else ())
        read = {name for node in self.model.nodes for name in node.input}
        self.outputs = [*dict.fromkeys(v.name for v in self.pool if v.name not in read or self.chance(0.1))]
        if self.dtype == np.float32 and self.chance(0.25):
            self.options = {"fp16_enable": True}

    def numbers(self, shape, bound=SMALL):
        return self.data.integers(-bound, bound + 1, shape).astype(self.dtype)

    def input(self, shape):
        return Value(self.feed(self.numbers([size[run] for size in shape]) for run in range(RUNS)), tuple(shape), SMALL)

    def constant(self, shape, bound=SMALL):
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
        return self.pick(candidates) if candidates else None

    def axis(self, x):
        return self.choices.randrange(x.rank)

    def cast(self, name):
        return self.nodes.Cast(name, to=helper.np_dtype_to_tensor_dtype(self.dtype))

    def operand_of_next_step(self):
        return self.pool[-1] if self.chance(0.55) else self.pick(self.pool)

    def step(self, x, favoured=()):
        before = len(self.nodes.nodes)
        computes = x.bound is not None and self.chance(0.6)
        usual = [step for step in _STEPS if step.needs_whole_numbers == computes]
        wanted = [step for step in favoured if x.bound is not None or not step.needs_whole_numbers]
        steps = [*self.choices.sample(wanted, len(wanted)), *self.choices.sample(usual, len(usual))]
        y = next(filter(None, (step.add(self, x) for step in steps)))
        if not y.is_modest:
            del self.nodes.nodes[before:]
            return x
        self.pool.append(y)
        return y

    def within(self, body, start, steps):
        """Adds nodes to a subgraph, and gives the values that it then has, oldest first."""
        outer = self.nodes, self.pool
        self.nodes, self.pool, self.depth = body, [*self.pool, start], self.depth + 1
        for _ in range(steps):
            self.step(self.operand_of_next_step())
        values = self.pool[len(outer[1]) :]
        (self.nodes, self.pool), self.depth = outer, self.depth - 1
        return values
