"""Checks the matrix atoms and wave primitives on the device, at first use, before any model relies on them."""

from rocm_ep._runtime.selftest.verdict import (
    Verdict,
    build_trusted,
    examine,
    rejects_compiled_plans,
    start_examining,
    trusted_target,
)

__all__ = ["Verdict", "build_trusted", "examine", "rejects_compiled_plans", "start_examining", "trusted_target"]
