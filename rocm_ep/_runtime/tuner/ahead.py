"""Tunes a partition as it is compiled, for the plugin, whose runs cannot call Python."""

import logging
from collections.abc import Mapping

import numpy as np

from rocm_ep._base.errors import Error
from rocm_ep._base.targets import PROVIDER_NAMES, find_target
from rocm_ep._graph.model import Graph
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.tuner.partition import Tuner

_log = logging.getLogger("rocm_ep")


def tune_ahead(graph: Graph, target: str, options: Mapping[str, str]) -> None:
    """Its inputs are ones, which are valid as tokens, masks and sizes. The tuner turns the floats into noise."""
    inputs = []
    for name in graph.inputs:
        known = graph.types[name]
        shape = [size for size in known.shape or () if isinstance(size, int)]
        if known.dtype is None or known.shape is None or len(shape) != len(known.shape):
            _log.warning("The plugin tunes only fixed shapes, and %r has a free one. Run `rocm-ep tune`.", name)
            return
        inputs.append(np.ones(shape, known.dtype))
    try:
        Tuner(open_provider(PROVIDER_NAMES[find_target(target).vendor], options), graph).tune(inputs)
    except Error as error:
        _log.warning("Tuning has stopped, and the session goes on without it. %s", error)
