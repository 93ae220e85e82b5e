"""Steps that slice by, or add, small integers worked out from sizes."""

import math
import operator

from tests.support.random_graphs.sizes import RUNS, broadcast, each, fixed, put
from tests.support.random_graphs.values import Value, computes, moves

_ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: math.trunc(a / b),
    "Mod": operator.mod,
    "Min": min,
    "Max": max,
}


def _arithmetic(graph, depth):
    """A vector of one integer that is worked out from sizes, inputs and constants, and its value in each run."""
    nodes = graph.nodes
    if depth == 0:
        if graph.chance(0.5) and (x := graph.other(lambda y: y.rank, whole=False)):
            axis = graph.axis(x)
            return nodes.Gather(nodes.Shape(x.name), [axis]), x.shape[axis]
        value = tuple(graph.choices.choices(range(-4, 6), k=RUNS))
        value = value if graph.chance(0.4) else fixed(value[0])
        return nodes._name(graph.integers(value)), value
    (a, a_value), (b, b_value) = _arithmetic(graph, depth - 1), _arithmetic(graph, graph.choices.randrange(depth))
    op_type = graph.pick([*_ARITHMETIC])
    if op_type in ("Div", "Mod") and 0 in b_value:
        name = nodes.Where(nodes.Less(a, b), nodes.Neg(a), nodes.Abs(b))
        return name, each(lambda p, q: -p if p < q else abs(q), a_value, b_value)
    return nodes.node(op_type, a, b), each(_ARITHMETIC[op_type], a_value, b_value)


@moves
def slice_by_arithmetic(graph, x):
    if not x.rank:
        return None
    axis, (start, starts), (end, ends) = graph.axis(x), _arithmetic(graph, 2), _arithmetic(graph, 3)
    size = each(lambda n, *cut: len(range(n)[slice(*cut)]), x.shape[axis], starts, ends)
    name = graph.nodes.Concat(graph.nodes.Slice(x.name, start, end, [axis]), x.name, axis=axis)
    return Value(name, put(x.shape, axis, each(operator.add, size, x.shape[axis])), x.bound)


@computes
def add_arithmetic(graph, x):
    name, value = _arithmetic(graph, 3)
    shape = broadcast(x.shape, [fixed(1)])
    return Value(graph.nodes.Add(x.name, graph.cast(name)), shape, x.bound + max(map(abs, value)))
