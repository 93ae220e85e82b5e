"""Graphs whose every value NumPy works out beside them, and whose results must be equal to NumPy's."""

from dataclasses import dataclass

import numpy as np
from onnx import helper

from tests.support.random_graphs.seeded import SeededGraph
from tests.support.random_graphs.sizes import RUNS


@dataclass(frozen=True)
class Known:
    name: str
    arrays: tuple  # one for each run

    @property
    def dtype(self):
        return self.arrays[0].dtype


class ExactGraph(SeededGraph):
    def __init__(self, seed):
        super().__init__(seed, opset=22)
        self.results = {}

    def input(self, arrays):
        arrays = tuple(map(np.asarray, arrays))
        return Known(self.feed(arrays), arrays)

    def constant(self, array):
        array = np.asarray(array)
        return Known(self.model._name(array), (array,) * RUNS)

    def apply(self, op_type, function, *operands, **attributes):
        """Adds a node, which `function` imitates."""
        with np.errstate(all="ignore"):
            arrays = tuple(np.asarray(function(*run)) for run in zip(*(x.arrays for x in operands), strict=True))
        return Known(self.model.node(op_type, *(x.name for x in operands), **attributes), arrays)

    def cast(self, x, dtype):
        return self.apply("Cast", lambda a: a.astype(dtype), x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def branch(self, condition, then, otherwise, x):
        """An If. Each side is an operator of `x` alone, and the function that imitates it."""
        sides = {}
        for attribute, (op_type, _) in (("then_branch", then), ("else_branch", otherwise)):
            body = self.model.body()
            sides[attribute] = body.graph(body.node(op_type, x.name))
        runs = zip(condition.arrays, x.arrays, strict=True)
        arrays = tuple((then if taken else otherwise)[1](array) for taken, array in runs)
        return Known(self.model.If(condition.name, **sides), arrays)

    def output(self, x):
        self.results[x.name] = x.arrays
        self.outputs = list(self.results)

    def expected(self, proto, runs):
        return zip(*self.results.values(), strict=True)

    def compare(self, actual, expected, name):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        plain = (x if x.dtype.kind in "iub" else x.astype(np.float64) for x in (actual, expected))
        np.testing.assert_array_equal(*plain, err_msg=name)
