"""Runs functions in another process, so that a crash, a hang or a spoilt GPU context costs one result and no more."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar, cast

from rocm_ep._errors import Error

_Result = TypeVar("_Result")
_STDOUT, _STDERR = 1, 2
_EXIT_SECONDS = 5


class WorkerError(Error):
    """The function raised or ran out of time, or its process died."""


class Worker:
    """A process that runs one function after another, and is replaced after any that goes wrong.

    Given `cores` it keeps to them, which also bounds the compilers and the emulator threads that it starts.
    """

    def __init__(self, cores: Collection[int] = ()) -> None:
        self._cores = cores
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, function: Callable[..., _Result], *arguments: Any, timeout: float | None = None) -> _Result:
        process, connection = self._running = self._running or self._start()
        try:
            connection.send((function, arguments))
            failure, result = connection.recv() if connection.poll(timeout) else (f"Stopped after {timeout:g} s.", None)
        except (EOFError, ConnectionError):
            process.join(_EXIT_SECONDS)
            code = process.exitcode or 0
            failure = f"Its process died: {signal.strsignal(-code) if code < 0 else f'exit status {code}'}."
        except BaseException:  # the answer may still come, and would be taken for the next call's
            self.stop(patience=0)
            raise
        if failure:
            self.stop(patience=0)
            raise WorkerError(failure)
        return cast(_Result, result)

    def stop(self, patience: float = _EXIT_SECONDS) -> None:
        if self._running is not None:
            (process, connection), self._running = self._running, None
            connection.close()
            process.join(patience)
            process.kill()
            process.join()

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._cores), daemon=True)
        with theirs:
            process.start()
        return process, ours


def run_isolated(function: Callable[..., _Result], *arguments: Any, timeout: float | None = None) -> _Result:
    """One call, in a process of its own."""
    worker = Worker()
    try:
        return worker.call(function, *arguments, timeout=timeout)
    finally:
        worker.stop()


def _serve(connection: Connection, cores: Collection[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    os.dup2(_STDERR, _STDOUT)  # what libraries print must not end up in a JSON report
    if cores:
        os.sched_setaffinity(0, cores)
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(("", function(*arguments)))
        except Exception as error:
            connection.send((str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}", None))
