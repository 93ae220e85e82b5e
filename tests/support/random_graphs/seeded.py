"""What every kind of random graph has: its choices, its inputs for each run, and its check."""

import random

import numpy as np

from tests.support.operators import Builder, assert_close, cpu_provider, gpu_session
from tests.support.random_graphs.compile_limit import assert_compiles_within_limit
from tests.support.random_graphs.sizes import FIXED_SIZES, FREE_SIZES, RUNS, fixed


class SeededGraph:
    def __init__(self, seed, opset=18):
        self.choices, self.data = random.Random(seed), np.random.default_rng(seed)
        self.freedom = self.pick([0, 0.3, 0.45, 0.7])  # how often a size is free
        self.model, self.runs = Builder(opset), [[] for _ in range(RUNS)]
        self.outputs, self.options = [], {}

    def pick(self, items):
        return self.choices.choice(items)

    def chance(self, probability):
        return self.choices.random() < probability

    def size(self):
        return self.pick(FREE_SIZES) if self.chance(self.freedom) else fixed(self.pick(FIXED_SIZES))

    def feed(self, arrays):
        arrays = [np.asarray(array) for array in arrays]
        for run, array in zip(self.runs, arrays, strict=True):
            run.append(array)
        free = [axis for axis in range(arrays[0].ndim) if len({array.shape[axis] for array in arrays}) > 1]
        return self.model.input(arrays[0], free)

    def check(self, device, open_session=None):
        proto = self.model.proto(*self.outputs)
        assert_compiles_within_limit(proto, **self.options)
        options = {name: str(int(value)) for name, value in self.options.items()}
        session = open_session(proto, **options) if open_session else gpu_session(proto, device, **options)
        runs = [dict(zip(self.model.feeds, arrays, strict=True)) for arrays in self.runs]
        for number, (feeds, results) in enumerate(zip(runs, self.expected(proto, runs), strict=True)):
            for name, actual, expected in zip(self.outputs, session.run(None, feeds), results, strict=True):
                self.compare(actual, expected, f"{name} in run {number}")

    def expected(self, proto, runs):
        return map(cpu_provider(proto), runs)

    def compare(self, actual, expected, name):
        assert_close(actual, expected, name, "float16" if self.options.get("fp16_enable") else None)
