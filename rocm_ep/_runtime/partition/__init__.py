"""Decides which provider runs each node, and cuts the graph into partitions."""

from rocm_ep._runtime.partition.assignment import CPU, Choice, assign, describe_fallback
from rocm_ep._runtime.partition.input_shapes import with_input_shapes
from rocm_ep._runtime.partition.placement import Placement, place
from rocm_ep._runtime.partition.split import Partition, split, without_dead_nodes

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
