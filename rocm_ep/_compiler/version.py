"""Tells one compiler from another, so that nothing which another one cached is used."""

import functools
import hashlib

from rocm_ep._base import identity, paths
from rocm_ep._graph.custom_operators import REGISTERED, find_custom
from rocm_ep._graph.model import Graph
from rocm_ep._graph.splice import all_nodes

_LAYERS = ("_base", "_graph", "_plan", "_toolchain", "_compiler")  # this one, and all that it may import


@functools.cache
def compiler_version() -> str:
    """A digest of the source that decides what a plan holds.

    A compiled model records it, so it says nothing of this machine: not even which packages are installed.
    """
    digests = [identity.digest_sources(identity.PACKAGE / layer, ".py") for layer in _LAYERS]
    digests.append(identity.digest_sources(paths.kernels_dir(), ".cuh"))
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def lowering_key(graph: Graph) -> str:
    """All that decides how a graph with a digest is lowered. A cache's key starts with it."""
    # A custom operator may have been registered since the digest was taken.
    customs = {custom.digest for node in all_nodes(graph) if (custom := find_custom(node))} if REGISTERED else ()
    return repr((compiler_version(), identity.dependency_versions(), sorted(customs), graph.digest))
