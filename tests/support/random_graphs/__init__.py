"""Seeded random graphs, each valid for several sets of inputs."""

from tests.support.random_graphs.whole_numbers import RandomGraph

__all__ = ["RandomGraph"]
