"""Records a session's runs: each partition on the host's clock, and each kernel on the device's."""

import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from rocm_ep._base.errors import InputError
from rocm_ep._graph.labels import name_node
from rocm_ep._graph.model import Node
from rocm_ep._runtime.profile.trace import PartitionSpan, RunSpan, write_trace
from rocm_ep._runtime.registry.timing import TimedLaunch

_MOST_EVENTS = 1_000_000  # onnxruntime's own limit

_log = logging.getLogger("rocm_ep")
_NOT_RECORDING = nullcontext()


@dataclass(frozen=True)
class Recording:
    """Of one run."""

    now_us: Callable[[], float]
    partitions: list[PartitionSpan] = field(default_factory=list)

    @contextmanager
    def partition(self, provider: str, target: str, nodes: Sequence[Node]) -> Iterator[list[TimedLaunch]]:
        """Gives the list for the partition's launches."""
        launches: list[TimedLaunch] = []
        start = self.now_us()
        yield launches
        duration = self.now_us() - start
        names = () if launches else tuple(map(name_node, nodes))
        self.partitions.append(PartitionSpan(provider, target, start, duration, tuple(launches), names))


class Recorder:
    """Its file is written by `end`, or else when it is dropped or the process exits, as in onnxruntime."""

    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self.runs: list[RunSpan] = []
        self.is_on = True
        self._origin = time.perf_counter_ns()
        self._events = 0
        self._turn = threading.RLock()
        self._path = _reserve_file(prefix)
        self._write = weakref.finalize(self, write_trace, self.runs, self._path)

    def now_us(self) -> float:
        return (time.perf_counter_ns() - self._origin) / 1e3

    @contextmanager
    def recording_run(self) -> Iterator[Recording]:
        """Runs take turns, since kernels that share the device would lengthen each other's times."""
        with self._turn:
            recording, start = Recording(self.now_us), self.now_us()
            yield recording
            partitions = recording.partitions
            if self.is_on:
                self.runs.append(RunSpan(threading.get_native_id(), start, self.now_us() - start, tuple(partitions)))
                self._count(1 + sum(1 + len(partition.launches) for partition in partitions))

    def end(self) -> str:
        """Writes the file, and gives its name; "" if it has been written already."""
        with self._turn:
            self.is_on = False
            if not self._write.detach():
                return ""
            try:
                write_trace(self.runs, self._path)
            except OSError as error:
                raise _unwritable(self._path, error) from None
            self.runs = []
            return str(self._path)

    def _count(self, events: int) -> None:
        self._events += events
        if self._events >= _MOST_EVENTS:
            self.is_on = False
            _log.warning("The profile has %d events, so later runs are not recorded.", self._events)


def recording_run(recorder: Recorder | None) -> AbstractContextManager[Recording | None]:
    return recorder.recording_run() if recorder and recorder.is_on else _NOT_RECORDING


def recording_partition(
    recording: Recording | None, provider: str, target: str, nodes: Sequence[Node]
) -> AbstractContextManager[list[TimedLaunch] | None]:
    return _NOT_RECORDING if recording is None else recording.partition(provider, target, nodes)


def _reserve_file(prefix: str) -> Path:
    """onnxruntime's name for it. A bad prefix is refused now, and not after the runs that it was to record."""
    moment = time.time()
    stem = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S', time.localtime(moment))}"
    serial = int(moment % 1 * 1000)
    while True:
        path = Path(f"{stem}_{serial:03}.json").absolute()
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            serial += 1
        except (OSError, ValueError) as error:
            raise _unwritable(path, error) from None
        else:
            return path


def _unwritable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(f"The profile {path} cannot be written: {cause}. Set SessionOptions.profile_file_prefix.")
