"""Counts how often a model is lowered."""

import sys
import uuid
import weakref

import numpy as np

from rocm_ep._compiler import lowered, pipeline  # noqa: F401 (so that the patch reaches it)

# Its nodes read the inputs, and compute the outputs, in neither the declared order nor that of their names.
SHUFFLED = """g (float[n, 3] b, float[2] unused, float[n, 3] a, float[n, 3] c) => (float[n, 3] y, float[n, 3] z, x)
    <float[3] w = {1, 2, 3}> { [first] z = Sub(c, a) scaled = Mul(b, w) x = Sub(scaled, z) y = Div(x, w) }"""


def shuffled_feeds():
    random = np.random.default_rng(0)
    return {name: random.standard_normal((4, 3), np.float32) for name in "abc"} | {"unused": np.float32([0, 0])}


def uncached(text):
    """The same kernels, in a graph that the cache has not seen."""
    return text.replace("[first]", f"[first{uuid.uuid4().hex}]")


def count_lowerings(monkeypatch):
    """Fills with a weak reference to each lowering of an `uncached` graph, or of SHUFFLED. The self-test's are not."""
    lowerings, lower_graph = [], lowered.lower_graph

    def counting(graph):
        result = lower_graph(graph)
        if any(node.name.startswith("first") for node in graph.nodes):
            lowerings.append(weakref.ref(result))
        return result

    for name, module in list(sys.modules.items()):
        if name.startswith("rocm_ep.") and vars(module).get("lower_graph") is lower_graph:
            monkeypatch.setattr(module, "lower_graph", counting)
    return lowerings
