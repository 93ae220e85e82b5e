"""Decides which provider runs each node, and cuts the graph into partitions."""

from rocm_ep._runtime.partition.assignment import CPU, Assignment, assign, describe_fallback
from rocm_ep._runtime.partition.partitioning import Partitioning, partition_model
from rocm_ep._runtime.partition.placement import Placement, place
from rocm_ep._runtime.partition.split import Partition, split, without_dead_nodes

__all__ = [
    "CPU",
    "Assignment",
    "Partition",
    "Partitioning",
    "Placement",
    "assign",
    "describe_fallback",
    "partition_model",
    "place",
    "split",
    "without_dead_nodes",
]
