"""All that comes before the timing, for several models at once: export, the reference, and a checked run of ours."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocm_ep._bench.accuracy import TOLERANCE, relative_error
from rocm_ep._bench.timing import Case, Contender, Outputs, compute_reference, run_once
from rocm_ep._isolation import WorkerError, run_isolated

Exporters = Mapping[Path, Callable[[], None]]  # for each model that does not exist yet


@dataclass(frozen=True)
class Prepared:
    case: Case
    reference: tuple[Outputs, Outputs] | None  # without one, no runtime can be timed
    failure: str | None = None  # why ours cannot be


def prepare(
    cases: Sequence[Case], exporters: Exporters, ours: Contender, timeout: float, log: Callable[[str], None]
) -> list[Prepared]:
    """An item per case. Afterwards our kernels are in the cache."""
    interrupted = threading.Event()

    def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
        if interrupted.is_set():
            raise WorkerError("it was interrupted")
        return run_isolated(function, *arguments, timeout=timeout)

    def prepare_model(model: Path) -> list[Prepared]:
        its_cases = [case for case in cases if case.model == model]
        if model in exporters:
            log(f"{its_cases[0].name}: exporting")
            try:
                isolated(exporters[model])
            except WorkerError as error:
                return [Prepared(case, None, f"PyTorch could not export it: {error}") for case in its_cases]
        return [_check(case, ours, isolated, log) for case in its_cases]

    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        groups = pool.map(prepare_model, dict.fromkeys(case.model for case in cases))
        return [prepared for group in groups for prepared in group]
    finally:
        interrupted.set()
        pool.shutdown(cancel_futures=True)


def _check(case: Case, ours: Contender, isolated: Callable[..., Any], log: Callable[[str], None]) -> Prepared:
    try:
        reference = isolated(compute_reference, case)
    except WorkerError as error:
        return Prepared(case, None, f"the CPU provider gave no reference: {error}")
    log(f"{case.title}: compiling and checking")
    try:
        outputs, kernels_compiled, seconds = isolated(run_once, case, ours)
    except WorkerError as error:
        return Prepared(case, reference, str(error))
    distance = relative_error(outputs, reference[0])
    log(f"{case.title}: {kernels_compiled} kernels compiled, result after {seconds:.1f} s, error {distance:.1e}")
    if distance > TOLERANCE:
        failure = f"wrong outputs: the relative error is {distance:.1e}, and the limit {TOLERANCE:.0e}"
        return Prepared(case, reference, failure)
    return Prepared(case, reference)
