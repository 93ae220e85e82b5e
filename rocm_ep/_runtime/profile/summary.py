"""Sums up a trace: a row for each kernel of the model, and for each partition on the CPU."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Row:
    kernel: str  # or the provider, for a partition that reports no kernels
    operators: str
    nodes: tuple[str, ...]
    launches: int  # in one run
    microseconds: float  # of those launches together; the median of the runs
    subgraphs: tuple[str, ...] = ()  # that hold its nodes, such as "3/then_branch" within the model's node 3


@dataclass(frozen=True)
class Summary:
    runs: int
    run_microseconds: float  # the median, copies and the host's work included
    rows: tuple[Row, ...]  # the slowest first


def summarise(events: Iterable[Mapping[str, Any]], skipped_runs: int = 0) -> Summary:
    """Each run's event must come before those of its parts."""
    totals: list[float] = []
    times: defaultdict[tuple[str, str, tuple[str, ...], tuple[str, ...]], defaultdict[int, list[float]]]
    times = defaultdict(lambda: defaultdict(list))
    for event in events:
        arguments = event["args"]
        if event["cat"] == "Session":
            totals.append(event["dur"])
        elif len(totals) > skipped_runs and (event["cat"] == "Kernel" or arguments.get("nodes")):
            name = event["name"] if event["cat"] == "Kernel" else arguments["provider"]
            key = name, arguments["op_name"], tuple(arguments["nodes"]), tuple(arguments.get("subgraphs", ()))
            times[key][len(totals)].append(event["dur"])
    rows = [Row(*key[:3], *_typical(list(by_run.values())), subgraphs=key[3]) for key, by_run in times.items()]
    counted = totals[skipped_runs:]
    return Summary(len(counted), statistics.median(counted), tuple(sorted(rows, key=lambda row: -row.microseconds)))


def _typical(runs: Sequence[Sequence[float]]) -> tuple[int, float]:
    return statistics.median_low(map(len, runs)), statistics.median(map(sum, runs))
