"""What a profile holds, and its form as a Chrome trace, which Perfetto and chrome://tracing open."""

import functools
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocm_ep._base.targets import is_emulated
from rocm_ep._graph.labels import NodeName, read_label
from rocm_ep._runtime.registry.timing import TimedLaunch

_DEVICE_THREAD = 0  # no thread of the host has this number
_CONTROL_FLOW = ("If", "Loop", "Scan")


@dataclass(frozen=True)
class PartitionSpan:
    provider: str
    target: str
    start_us: float
    duration_us: float
    launches: tuple[TimedLaunch, ...]
    nodes: tuple[NodeName, ...]  # where it has no launches to name them


@dataclass(frozen=True)
class RunSpan:
    thread: int
    start_us: float
    duration_us: float
    partitions: tuple[PartitionSpan, ...]


def write_trace(runs: Sequence[RunSpan], path: Path) -> None:
    """A list of events, with the categories and arguments of onnxruntime's where they apply."""
    with path.open("w", encoding="ascii") as file:
        file.write("[")
        for number, event in enumerate(_events(runs)):
            file.write(",\n" * bool(number) + json.dumps({"pid": os.getpid(), **event}))
        file.write("]\n")


def _events(runs: Sequence[RunSpan]) -> Iterator[dict[str, Any]]:
    describe = functools.cache(lambda label: _describe(read_label(label)))
    for target in dict.fromkeys(part.target for run in runs for part in run.partitions if part.launches):
        name = f"{target} (the host's time, and no GPU's speed)" if is_emulated(target) else target
        yield _event("M", "__metadata", "thread_name", _DEVICE_THREAD, 0, 0, {"name": name})
    for run in runs:
        yield _event("X", "Session", "model_run", run.thread, run.start_us, run.duration_us, {})
        for number, part in enumerate(run.partitions):
            arguments = {"provider": part.provider, **_describe(part.nodes)}
            arguments["op_name"] = arguments["op_name"] or part.provider
            name = f"{part.provider}_{number}_kernel_time"
            yield _event("X", "Node", name, run.thread, part.start_us, part.duration_us, arguments)
            # The two clocks are unrelated. A partition's last kernel ends shortly before the partition does.
            busy = max((launch.start_us + launch.duration_us for launch in part.launches), default=0.0)
            origin = part.start_us + max(part.duration_us - busy, 0.0)
            for launch in part.launches:
                arguments = {"provider": part.provider, **describe(launch.label)}
                start = origin + launch.start_us
                yield _event("X", "Kernel", launch.kernel, _DEVICE_THREAD, start, launch.duration_us, arguments)


def _describe(nodes: Sequence[NodeName]) -> dict[str, Any]:
    """An If, Loop or Scan gives way to the nodes within it. Their names may repeat, so `subgraphs` says where."""
    ways = list(dict.fromkeys(node.subgraph for node in nodes if node.subgraph))
    working = [node for node in nodes if not _holds_any(node, ways)]
    described = {"op_name": "+".join(dict.fromkeys(node.op_type for node in working)), "nodes": list(map(str, working))}
    around = list(dict.fromkeys(node.subgraph.removesuffix("/") for node in working if node.subgraph))
    return described | {"subgraphs": around} if around else described


def _holds_any(node: NodeName, ways: Sequence[str]) -> bool:
    return node.op_type in _CONTROL_FLOW and any(way.startswith(f"{node.subgraph}{node.position}/") for way in ways)


def _event(
    phase: str, category: str, name: str, thread: int, start: float, duration: float, arguments: dict[str, Any]
) -> dict[str, Any]:
    times = {"ts": round(start, 3), "dur": round(duration, 3)}
    return {"ph": phase, "cat": category, "name": name, "tid": thread, **times, "args": arguments}
