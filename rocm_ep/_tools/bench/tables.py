"""A report as tables and notes."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rocm_ep._tools.bench.benchmark import BenchReport
from rocm_ep._tools.bench.case import Data
from rocm_ep._tools.bench.contenders import AS_AMD, OURS
from rocm_ep._tools.bench.results import BenchResult, Mean, Start

HEADINGS: dict[Data, str] = {"host": "run(), from host arrays to host arrays", "gpu": "Data on the GPU"}
_FAILURE_CHARACTERS = 200
_MIB = 1 << 20


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


def make_tables(report: BenchReport, means: Sequence[Mean]) -> list[Table]:
    tables = [
        *(_times([item for item in report.results if item.data == data], HEADINGS[data]) for data in HEADINGS),
        _starts(report.starts),
        _memory([result for result in report.results if result.peak_memory_bytes is not None]),
        _means(means),
    ]
    return [table for table in tables if table.rows]


def make_notes(report: BenchReport) -> Iterator[str]:
    for result in report.results:
        if result.tokens_per_second:
            yield f"{result.title}: {result.tokens_per_second:.0f} tokens a second"
        if result.slowest_ms and result.slowest_repeated_ms:
            ratio = result.slowest_ms / result.slowest_repeated_ms
            yield f"{result.title}: slowest run {result.slowest_ms:.3f} ms, {ratio:.1f}x a repeated run of its shape"
    on_cpu = {item.workload: item.details.get("nodes_on_cpu") for item in report.results if item.runtime == OURS}
    yield from (f"{workload}: {OURS} runs {count} nodes on the CPU" for workload, count in on_cpu.items() if count)
    items: list[BenchResult | Start] = [*report.results, *report.starts]
    failures = {(item.workload, item.runtime, item.failure): item for item in reversed(items) if item.failure}
    for item in reversed(failures.values()):
        yield f"{item.title}: {textwrap.shorten(item.failure or '', _FAILURE_CHARACTERS)}"


def _times(results: Sequence[BenchResult], heading: str) -> Table:
    runtimes = list(dict.fromkeys(result.runtime for result in results))
    rows = []
    for row in dict.fromkeys(result.row for result in results):
        cells = {result.runtime: result for result in results if result.row == row}
        floor = max(result.floor_ms or 0 for result in cells.values())
        launches = cells[OURS].details.get("launches") if OURS in cells else None
        times = (_time(cells[name]) if name in cells else "" for name in runtimes)
        rows.append([*row[:2], *times, f"{floor:.3f}" if floor else "", str(launches or "")])
    title = f"{heading}: median ms, ± half of p10 to p90, and a peer's median over {OURS}'s"
    return Table(title, ["Workload", "Batch", *runtimes, "Floor", "Launches"], rows)


def _time(result: BenchResult) -> str:
    if result.median_ms is None or result.p10_ms is None or result.p90_ms is None:
        return "failed"
    spread = (result.p90_ms - result.p10_ms) / 2 / result.median_ms
    return f"{result.median_ms:.3f} ±{spread:.0%}" + (f" {result.ratio:.2f}x" if result.ratio else "")


def _starts(starts: Sequence[Start]) -> Table:
    cells = {
        (start.workload, start.runtime + ", empty cache" * start.empty_cache): "failed"
        if start.seconds is None
        else f"{start.seconds:.2f}"
        for start in starts
    }
    workloads, columns = (list(dict.fromkeys(key[part] for key in cells)) for part in (0, 1))
    rows = [[workload, *(cells.get((workload, column), "") for column in columns)] for workload in workloads]
    return Table("First result in a new process, imports apart: seconds", ["Workload", *columns], rows)


def _memory(results: Sequence[BenchResult]) -> Table:
    cells = {(item.row[:2], item.runtime): f"{(item.peak_memory_bytes or 0) / _MIB:.0f}" for item in results}
    runtimes = list(dict.fromkeys(result.runtime for result in results))
    cases = dict.fromkeys(result.row[:2] for result in results)
    rows = [[*case, *(cells.get((case, name), "") for name in runtimes)] for case in cases]
    return Table("Peak GPU memory, the driver's context included: MiB", ["Workload", "Batch", *runtimes], rows)


def _means(means: Sequence[Mean]) -> Table:
    cells = {(mean.suite, mean.data, mean.batch, mean.peer, mean.ours): mean for mean in means}
    ours = [name for name in (OURS, AS_AMD) if any(mean.ours == name for mean in means)]
    rows = []
    for suite, data, batch, peer in sorted({key[:4] for key in cells}, key=lambda key: (key[0], key[1] != "host", key)):
        found = (cells.get((suite, data, batch, peer, name)) for name in ours)
        ratios = (f"{mean.ratio:.2f}x over {mean.workloads}, least {mean.least:.2f}x" if mean else "" for mean in found)
        rows.append([suite, peer, batch, data, *ratios])
    columns = ["Suite", "Against", "Batch", "Data", *ours]
    return Table("Geometric means of the ratios: above 1, rocm-ep is faster", columns, rows)
