"""Runs functions in another process, so that a crash, a hang or a spoilt GPU context costs one result and no more."""

import contextlib
import os
import pickle
import queue
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping
from multiprocessing.connection import Connection
from typing import IO, Any, Self, TypeVar, cast

from rocm_ep._base.errors import Error

_Result = TypeVar("_Result")

# Not multiprocessing, which would run an application's main module again, and cannot be used from a daemon process.
_BOOT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_UNANSWERED = b"!"  # before a request. No pickle starts so.
_STDERR = 2
_START_SECONDS = 60
_EXIT_SECONDS = 5
_OUTPUT_TAIL_BYTES = 1000
_OUTSIDE_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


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
        self._process: subprocess.Popen[bytes] | None = None
        self._output: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def call(self, function: Callable[..., _Result], *arguments: Any, timeout: float | None = None) -> _Result:
        if self._process is None:
            self._start()
        try:
            return cast(_Result, self._exchange((function, arguments), timeout))
        except BaseException:  # the answer may still come, and would be taken for the next call's
            self.stop(patience=0)
            raise

    def warm_up(self, function: Callable[..., object], *arguments: Any) -> None:
        """Returns without waiting for `function`, and ignores what it raises. The next call's time includes it."""
        if self._process is None:
            self._start()
        with contextlib.suppress(ConnectionError):  # the next call explains
            self._connection.send_bytes(_UNANSWERED + pickle.dumps((function, arguments)))

    def stop(self, patience: float = _EXIT_SECONDS) -> None:
        if self._process is not None:
            process, self._process = self._process, None
            self._files.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(patience)
            process.kill()
            process.wait()

    def _start(self) -> None:
        try:
            with contextlib.ExitStack() as files:
                self._output = files.enter_context(tempfile.TemporaryFile()) if self._quiet else None
                ours, theirs = socket.socketpair()
                self._connection = files.enter_context(Connection(ours.detach()))
                with theirs:
                    self._process = subprocess.Popen(
                        [sys.executable or "", "-P", "-c", _BOOT, *map(str, sys.path)],
                        stdin=theirs.fileno(),
                        stdout=self._output or _STDERR,  # what libraries print must not end up in a JSON report
                        stderr=self._output,
                        env={**os.environ, **self._variables},
                    )
                self._files = files.pop_all()
            self.call(os.sched_setaffinity, 0, self._cores or os.sched_getaffinity(0), timeout=_START_SECONDS)
        except (OSError, WorkerError) as error:
            raise WorkerStartError(
                f"A process could not be started ({str(error).rstrip('.')}). "
                "It needs sys.executable to be Python, and TMPDIR to be a writable folder."
            ) from None

    def _exchange(self, request: object, timeout: float | None) -> Any:
        try:
            self._connection.send(request)
            if not self._connection.poll(timeout):
                raise WorkerStoppedError(f"Stopped after {timeout:g} s.")
            failure, result = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._explain_death() from None
        if failure is not None:
            raise WorkerError(str(failure)) from failure
        return result

    def _explain_death(self) -> WorkerError:
        assert self._process is not None
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        code = self._process.returncode or 0
        message = f"Its process died: {signal.strsignal(-code) if code < 0 else f'exit status {code}'}."
        if self._output:
            self._output.seek(max(self._output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES, 0))
            message = f"{message} {self._output.read().decode(errors='replace').strip()}".rstrip()
        return WorkerStoppedError(message) if -code in _OUTSIDE_SIGNALS else WorkerCrashError(message)


def run_isolated(function: Callable[..., _Result], *arguments: Any, timeout: float | None = None) -> _Result:
    """One call, in a process of its own."""
    with Worker() as worker:
        return worker.call(function, *arguments, timeout=timeout)


def serve() -> None:
    """The worker's side. Its standard input is the connection."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are expected, and reported
    connection = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # or a process that this one starts would hide its death
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(connection, requests), daemon=True).start()
    with contextlib.suppress(ConnectionError):
        while request := requests.get():
            answer = _answer(request.removeprefix(_UNANSWERED))
            if not request.startswith(_UNANSWERED):
                connection.send_bytes(answer)


def _receive(connection: Connection, requests: queue.SimpleQueue[bytes]) -> None:
    """On a thread of its own, so that the worker follows its parent out even while a kernel hangs."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            requests.put(connection.recv_bytes())
    requests.put(b"")
    time.sleep(_EXIT_SECONDS)
    os._exit(1)


def _answer(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps((None, function(*arguments)))
    except Error as error:
        return pickle.dumps((error, None))
    except Exception as error:  # which may not survive pickling
        return pickle.dumps((Error(f"{type(error).__name__}: {error}"), None))
