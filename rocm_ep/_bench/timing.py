"""What happens in the process that is measured: one case, on one runtime."""

import contextlib
import itertools
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import rocm_ep
from rocm_ep._errors import ProviderError
from rocm_ep._graph.model import Array

Feeds = dict[str, Array]
Outputs = list[Any]

CPU = "CPUExecutionProvider"
WARM_UP_RUNS = 10
_TIMED_RUNS = 100
# A provider that compiles for each shape would take hours over the changing shapes.
_BUDGET_SECONDS = 30
_FEWEST_TIMED_RUNS = 3
_ERRORS_ONLY = 3


@dataclass(frozen=True)
class Case:
    name: str
    batch: str  # a number, "changing", or "" for a user's model
    model: Path
    feeds: Sequence[Feeds]  # one that is repeated, or one for every run

    @property
    def title(self) -> str:
        return f"{self.name}, batch {self.batch}" if self.batch else self.name


@dataclass(frozen=True)
class Contender:
    provider: str
    ours: bool = False  # on rocm_ep's session, not on onnxruntime's
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "rocm-ep" if self.ours else f"ORT {self.provider.removesuffix('ExecutionProvider')}"


@dataclass(frozen=True)
class Timing:
    first_result_seconds: float  # from asking for the session, imports apart
    run_seconds: list[float]
    # Of the first run and the last: a runtime may take another path once it is warm, such as replaying a graph.
    outputs: tuple[Outputs, Outputs]
    details: dict[str, Any]


def installed_providers() -> list[str]:
    import onnxruntime

    return list(onnxruntime.get_available_providers())


def compute_reference(case: Case) -> tuple[Outputs, Outputs]:
    """What `Timing.outputs` should be, by ONNX Runtime's CPU provider."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(_ERRORS_ONLY)
    session = onnxruntime.InferenceSession(str(case.model), providers=[CPU])
    outputs = [session.run(None, feeds) for feeds in (case.feeds[0], *case.feeds[1:][-1:])]
    return outputs[0], outputs[-1]


def run_once(case: Case, contender: Contender) -> tuple[Outputs, int, float]:
    """The outputs, the number of kernels compiled for them, and the seconds that it all took."""
    session, outputs, seconds = _start(case, contender)
    return outputs, session.get_stats()["kernels_compiled"], seconds


def time_case(case: Case, contender: Contender) -> Timing:
    session, first, first_result_seconds = _start(case, contender)
    later = case.feeds[1:] or itertools.repeat(case.feeds[0], WARM_UP_RUNS + _TIMED_RUNS)
    deadline = time.perf_counter() + _BUDGET_SECONDS
    seconds = []
    for feeds in later:
        start = time.perf_counter()
        session.run(None, feeds)
        seconds.append(time.perf_counter() - start)
        if start > deadline and len(seconds) >= _FEWEST_TIMED_RUNS:
            break
    timed = seconds[min(WARM_UP_RUNS, len(seconds) - _FEWEST_TIMED_RUNS) :]
    last = session.run(None, case.feeds[-1])

    if contender.ours:
        details = {**session.get_stats(), "nodes_on_cpu": sum(item.provider == CPU for item in session.get_placement())}
    else:
        details = {"version": sys.modules["onnxruntime"].__version__}
    return Timing(first_result_seconds, timed, (first, last), details)


def _start(case: Case, contender: Contender) -> tuple[Any, Outputs, float]:
    """A session, its first outputs, and the seconds from asking for the one to having the other."""
    open_session = (rocm_ep if contender.ours else _import_peer(contender.provider)).InferenceSession
    start = time.perf_counter()
    session: Any = open_session(str(case.model), providers=[(contender.provider, dict(contender.options))])
    if session.get_providers()[0] != contender.provider:
        raise ProviderError(f"{contender.provider} did not load, so {session.get_providers()[0]} took its place.")
    if not contender.ours:
        session.disable_fallback()  # or a failed run would be repeated, and timed, on the CPU
    outputs = session.run(None, case.feeds[0])
    return session, outputs, time.perf_counter() - start


def _import_peer(provider: str) -> Any:
    import onnxruntime

    onnxruntime.set_default_logger_severity(_ERRORS_ONLY)
    if provider == "CUDAExecutionProvider":
        with contextlib.suppress(AttributeError):  # older versions have no such function
            onnxruntime.preload_dlls()  # finds CUDA and cuDNN where pip installed them
    return onnxruntime
