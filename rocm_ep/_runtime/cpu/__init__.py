"""Runs partitions on onnxruntime's CPU provider. Importing this package imports onnxruntime."""

from rocm_ep._runtime.cpu.partition import CpuPartition

__all__ = ["CpuPartition"]
