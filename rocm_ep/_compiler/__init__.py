"""Compiles a graph into a plan. A warm start imports none of the stages: it finds the answer in the cache."""

from rocm_ep._compiler.cached import CompiledPartition, compile_partition, compiler_version, get_capability
from rocm_ep._compiler.entry import build_plan, generate_kernels

__all__ = [
    "CompiledPartition",
    "build_plan",
    "compile_partition",
    "compiler_version",
    "generate_kernels",
    "get_capability",
]
