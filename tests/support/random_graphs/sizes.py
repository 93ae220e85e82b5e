"""A size is a tuple with an entry for each run of a graph, and a shape is a tuple of sizes."""

import math

import numpy as np

RUNS = 4
# The first run's sizes agree, as a compiler would guess. In the others they broadcast, or are empty.
FREE_SIZES = [(5, 3, 0, 1), (5, 1, 1, 7), (5, 3, 1, 1), (4, 2, 6, 1), (4, 1, 6, 0), (8, 18, 1, 2)]
FIXED_SIZES = [1, 2, 3, 4, 4, 8, 20]
END = 2**63 - 1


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


def in_each_run(shape):
    return [tuple(size[run] for size in shape) for run in range(RUNS)]
