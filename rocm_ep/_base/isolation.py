"""Runs functions in another process, so that a crash, a hang or a spoilt GPU context costs one result and no more."""

import os
import pickle
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from threading import Thread
from typing import Any, Self, TypeVar, cast

from rocm_ep._base.child import EXIT_SECONDS, Message
from rocm_ep._base.errors import Error
from rocm_ep._base.process import HOW_TO_START, ChildDiedError, ChildProcess
from rocm_ep._base.threads import try_to_start

_Result = TypeVar("_Result")

_START_SECONDS = 60


class WorkerError(Error):
    """The function raised or ran out of time, or its process died. An Error that it raised is the `__cause__`."""


class WorkerStartError(WorkerError):
    """No process could be started."""


class WorkerCrashError(WorkerError):
    """The process died by its own fault."""


class WorkerStoppedError(WorkerError):
    """The process ran out of time, or something else ended it."""


class Worker:
    """A process that runs one function after another, and is replaced after any that goes wrong.

    Given `cores` it keeps to them, which also bounds the compilers and the emulator threads that it starts.
    What it prints goes to stderr or, if it is `quiet`, only into the error for its death.
    """

    def __init__(
        self, cores: Collection[int] = (), *, quiet: bool = False, variables: Mapping[str, str] | None = None
    ) -> None:
        self._cores, self._quiet, self._variables = cores, quiet, variables or {}
        self._process: ChildProcess | None = None
        self._unread = 0  # the replies to warm-ups

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def call(self, function: Callable[..., _Result], *arguments: Any, timeout: float | None = None) -> _Result:
        process = self._process or self._start()
        try:
            process.send([pickle.dumps((function, arguments))], timeout)
            return cast(_Result, self._receive(process, timeout))
        except TimeoutError:
            self.stop(patience=0)
            raise WorkerStoppedError(f"Stopped after {timeout or 0:g} s.") from None
        except BaseException:  # the answer may still come, and would be taken for the next call's
            self.stop(patience=0)
            raise

    def warm_up(self, function: Callable[..., object], *arguments: Any) -> None:
        """Returns without waiting for `function`, and ignores what it raises. The next call waits for it."""
        (self._process or self._start()).send([pickle.dumps((function, arguments))])
        self._unread += 1

    def stop(self, patience: float = EXIT_SECONDS) -> None:
        process, self._process, self._unread = self._process, None, 0
        if process is not None:
            process.stop(patience)

    def dismiss(self) -> None:
        """As `stop`, with no wait: a driver takes a while to let go of a GPU."""
        if self._process and try_to_start(Thread(target=self._process.stop, args=[EXIT_SECONDS], daemon=False)):
            self._process, self._unread = None, 0
        self.stop()

    def _start(self) -> ChildProcess:
        try:
            process = self._process = ChildProcess(Path(__file__), {**os.environ, **self._variables}, quiet=self._quiet)
            self.call(os.sched_setaffinity, 0, self._cores or os.sched_getaffinity(0), timeout=_START_SECONDS)
        except (OSError, WorkerError) as error:
            cause = str(error).rstrip(".")
            raise WorkerStartError(f"A process could not be started ({cause}). {HOW_TO_START}") from None
        return process

    def _receive(self, process: ChildProcess, timeout: float | None) -> Any:
        unread, self._unread = self._unread, 0
        try:
            *_, (reply,) = (process.receive(timeout) for _ in range(unread + 1))
        except ChildDiedError as death:
            kind = WorkerStoppedError if death.from_outside else WorkerCrashError
            raise kind(f"Its process died: {str(death).rstrip('.')}.") from None
        failure, result = pickle.loads(reply)
        if failure is not None:
            raise WorkerError(str(failure)) from failure
        return result


def run_isolated(function: Callable[..., _Result], *arguments: Any, timeout: float | None = None) -> _Result:
    """One call, in a process of its own."""
    with Worker() as worker:
        return worker.call(function, *arguments, timeout=timeout)


def answer(message: Message) -> Message:
    """The worker's side: this file is its program."""
    try:
        function, arguments = pickle.loads(message[0])
        return [pickle.dumps((None, function(*arguments)))]
    except Error as error:
        return [pickle.dumps((error, None))]
    except Exception as error:  # which may not survive pickling
        return [pickle.dumps((Error(f"{type(error).__name__}: {error}"), None))]
