"""Times each family of kernels against its floor, over the awkward shapes and layouts of models/sweep.toml."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rocm_ep._base.errors import Error, InputError
from rocm_ep._base.paths import models_dir
from rocm_ep._runtime.registry import Provider
from rocm_ep._tools.bench.contenders import CPU
from rocm_ep._tools.bench.problems import LoadedProblem, Problem
from rocm_ep._tools.bench.results import wrong_outputs
from rocm_ep._tools.bench.roofline import Peaks
from rocm_ep._tools.zoo.accuracy import relative_error

CLIFF = 5  # times the floor
_RUNS = 7
_MOST_COMPILES_AT_ONCE = 4
_ERRORS_ONLY = 3

Families = Mapping[str, Mapping[str, Problem]]


@dataclass(frozen=True)
class Limits:
    peaks: Peaks
    launch_microseconds: float


@dataclass(frozen=True)
class SweepRow:
    family: str
    name: str
    failure: str | None = None
    microseconds: float = 0
    floor_microseconds: float = 0
    kernels: Sequence[tuple[str, float]] = ()  # each launch, with its microseconds

    @property
    def ratio(self) -> float:
        return self.microseconds / self.floor_microseconds


def find_families(names: Sequence[str]) -> Families:
    """With no names, all."""
    every = tomllib.loads((models_dir() / "sweep.toml").read_text(encoding="utf-8"))
    if unknown := [name for name in names if name not in every]:
        raise InputError(f"The sweep has no family {unknown[0]!r}. Choose from {', '.join(every)}.")
    return {
        family: {name: Problem(text, "float16" if "float16" in text else "float32") for name, text in rows.items()}
        for family, rows in every.items()
        if family in names or not names
    }


def measure_limits(provider: Provider, stream: int = 0, side: int = 4096) -> Limits:
    """What our own kernels reach on shapes that suit them."""

    def timed(text: str) -> tuple[LoadedProblem, float]:
        loaded = LoadedProblem(provider, Problem(text), stream)
        return loaded, min(loaded.run() for _ in range(_RUNS))

    def operations_per_second(element: str) -> float:
        matrix, weights = f"{element}[{2 * side}, {side // 2}]", f"{element}[{side // 2}, {side // 2}]"
        gemm, microseconds = timed(f"({matrix} x, {weights} w) => ({matrix} y) {{ y = MatMul(x, w) }}")
        return 1e6 * gemm.work.operations / microseconds

    (_, launch), (copy, microseconds) = (
        timed(f"(float[{size}] x) => (float[{size}] y) {{ y = Neg(x) }}") for size in (1024, 4 * side**2)
    )
    rates = {"float32": operations_per_second("float"), "float16": operations_per_second("float16")}
    return Limits(Peaks(rates, 1e6 * copy.work.bytes / microseconds), launch)


def sweep(provider: Provider, families: Families, limits: Limits, stream: int = 0) -> Iterator[SweepRow]:
    """A few problems are compiled and checked side by side, and then timed one at a time."""
    named = [(family, name) for family, problems in families.items() for name in problems]
    at_once = min(len(os.sched_getaffinity(0)), _MOST_COMPILES_AT_ONCE)
    with ThreadPoolExecutor(at_once) as threads:
        for first in range(0, len(named), at_once):
            group = named[first : first + at_once]
            prepared = list(threads.map(lambda row: _checked(provider, families[row[0]][row[1]], stream), group))
            for (family, name), loaded in zip(group, prepared, strict=True):
                yield SweepRow(family, name, loaded) if isinstance(loaded, str) else _time(family, name, loaded, limits)


def _checked(provider: Provider, problem: Problem, stream: int) -> LoadedProblem | str:
    """Or why it gets no time."""
    import onnxruntime

    try:
        loaded = LoadedProblem(provider, problem, stream)
        outputs = loaded.outputs()
    except Error as error:
        return str(error)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    options.intra_op_num_threads = 1  # with more, its ScatterND loses updates of the same row
    reference = onnxruntime.InferenceSession(loaded.model.SerializeToString(), options, providers=[CPU])
    return wrong_outputs(relative_error(outputs, reference.run(None, loaded.feeds))) or loaded


def _time(family: str, name: str, loaded: LoadedProblem, limits: Limits) -> SweepRow:
    runs = ([(launch.kernel, launch.duration_us) for launch in loaded.launches()] for _ in range(_RUNS))
    microseconds, kernels = min((sum(duration for _, duration in run), run) for run in runs)
    floor = limits.launch_microseconds + 1e3 * loaded.work.floor_ms(limits.peaks)
    return SweepRow(family, name, None, microseconds, floor, kernels)
