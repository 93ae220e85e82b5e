"""The lines of the doctor's report, and its measurements."""

from dataclasses import dataclass
from typing import Literal

REPORT_IT = "Please report it, with this output."


@dataclass(frozen=True)
class Diagnosis:
    status: Literal["ok", "warning", "problem"]  # a problem keeps models off the GPU, or makes them wrong
    topic: str
    text: str
    fix: str | None = None


def ok(topic: str, text: str) -> Diagnosis:
    return Diagnosis("ok", topic, text)


def warning(topic: str, text: str, fix: str) -> Diagnosis:
    return Diagnosis("warning", topic, text, fix)


def problem(topic: str, text: str, fix: str) -> Diagnosis:
    return Diagnosis("problem", topic, text, fix)


@dataclass(frozen=True)
class FamilySpeed:
    family: str
    problem: str  # the shapes of its inputs
    microseconds: float  # of its kernels
    gflop_per_second: float
    gb_per_second: float
    bound_by: Literal["arithmetic", "memory"]
    share: float  # of the GEMM rate or the bandwidth, whichever bounds it


@dataclass(frozen=True)
class Speeds:
    target: str
    device_id: int
    note: str
    bandwidth_gb_per_second: float
    gemm_gflop_per_second: dict[str, float]  # by type
    families: tuple[FamilySpeed, ...]
