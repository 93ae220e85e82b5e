"""Checks each main loop on the device, at its first use, before a model relies on it."""

from rocm_ep._runtime.selftest.trust import (
    Announce,
    build_trusted,
    interrupting_self_tests,
    rejects_compiled_plans,
    start_examining,
    trusted_target,
)

__all__ = [
    "Announce",
    "build_trusted",
    "interrupting_self_tests",
    "rejects_compiled_plans",
    "start_examining",
    "trusted_target",
]
