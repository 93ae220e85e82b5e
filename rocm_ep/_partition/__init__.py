"""Decides which provider runs each node, and cuts the graph into partitions."""

from rocm_ep._partition.assignment import CPU, Choice, assign
from rocm_ep._partition.placement import Placement, place
from rocm_ep._partition.split import Partition, split, without_dead_nodes

__all__ = ["CPU", "Choice", "Partition", "Placement", "assign", "place", "split", "without_dead_nodes"]
