"""One line of the doctor's report."""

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
