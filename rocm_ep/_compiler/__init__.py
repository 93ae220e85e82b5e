"""Compiles a graph into a plan. A warm start imports none of the stages: it finds the answer in the cache."""

from rocm_ep._compiler.cached import CompiledPartition, compile_partition
from rocm_ep._compiler.capability import Capability, get_capability
from rocm_ep._compiler.entry import build_plan, generate_kernels
from rocm_ep._compiler.version import compiler_version

__all__ = [
    "Capability",
    "CompiledPartition",
    "build_plan",
    "compile_partition",
    "compiler_version",
    "generate_kernels",
    "get_capability",
]
