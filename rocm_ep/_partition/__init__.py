"""Decides which provider runs each node, and cuts the graph into partitions."""

from rocm_ep._partition.assignment import CPU, Choice, assign, describe_fallback
from rocm_ep._partition.input_shapes import with_input_shapes
from rocm_ep._partition.placement import Placement, place
from rocm_ep._partition.split import Partition, split, without_dead_nodes

__all__ = [
    "CPU",
    "Choice",
    "Partition",
    "Placement",
    "assign",
    "describe_fallback",
    "place",
    "split",
    "with_input_shapes",
    "without_dead_nodes",
]
