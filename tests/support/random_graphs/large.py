"""Steps of many nodes or many inputs, on which a compile could grow faster than the graph."""

from dataclasses import replace

from tests.support.random_graphs.sizes import END, fixed, is_fixed
from tests.support.random_graphs.values import SMALL, Value, computes


@computes
def many_inputs(graph, x):
    """Each has a free size of its own, which is 1 in some runs."""
    if not x.rank or x.is_ever_empty:
        return None
    nodes, rows = graph.nodes, (2, 3, 2, 4)
    sizes = [(2, *(graph.pick([1, n]) for n in rows[1:])) for _ in range(graph.choices.randint(20, 36))]
    names = [x.name, *(graph.input([size, *[fixed(1)] * x.rank]).name for size in (*sizes, rows))]
    if graph.chance(0.5):
        name = nodes.node(graph.pick(["Sum", "Max", "Min"]), *names)
    else:
        name = names[0]
        for other in names[1:]:
            name = nodes.node(graph.pick(["Add", "Sub", "Max"]), name, other)
    return Value(name, (rows, *x.shape), x.bound + SMALL * len(names))


def _roll(nodes, x, axis):
    return nodes.Concat(nodes.Slice(x, [-2], [END], [axis]), nodes.Slice(x, [0], [-2], [axis]), axis=axis)


def _shift(nodes, x, axis):
    return nodes.Slice(nodes.Pad(x, [1, 0], None, [axis], mode="edge"), [0], [-1], [axis])


def _reverse(nodes, x, axis):
    return nodes.Slice(x, [-1], [-END], [axis], [-1])


def _reinterpret(nodes, x, axis):
    return nodes.Reshape(nodes.Transpose(x), nodes.Shape(x))


def _diamond(nodes, x, axis):
    return nodes.Where(nodes.Less(x, nodes.Neg(x)), nodes.Abs(x), nodes.Neg(x))


@computes
def long_chain(graph, x):
    """Of one or two kinds of link, which keep the shape."""
    if not x.rank or x.is_ever_empty or all(map(is_fixed, x.shape)):
        x = graph.input([(2, 3, 1, 2), (7, 4, 5, 1)])
    links, name = graph.choices.choices([_roll, _roll, _shift, _reverse, _reinterpret, _diamond], k=2), x.name
    axes = graph.choices.choices([axis for axis, size in enumerate(x.shape) if not is_fixed(size)], k=2)
    for _ in range(graph.pick([40, 80, 200])):
        name = graph.pick(links)(graph.nodes, name, graph.pick(axes))
    return replace(x, name=name)
