"""Checks the matrix atoms and wave primitives on the device, at first use, before any model relies on them."""

from rocm_ep._selftest.verdict import Verdict, examine, trusted_target

__all__ = ["Verdict", "examine", "trusted_target"]
