"""Runs a function in a new process, so that a crash or a spoilt GPU context costs one result and no more."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

from rocm_ep._errors import Error

_Result = TypeVar("_Result")
_STDOUT, _STDERR = 1, 2
_EXIT_SECONDS = 10


class ChildError(Error):
    """The function raised or ran out of time, or its process died."""


def run_isolated(function: Callable[..., _Result], *arguments: Any, timeout: float | None = None) -> _Result:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_serve, args=(theirs,))
    child.start()
    theirs.close()
    try:
        ours.send((function, arguments))
        if not ours.poll(timeout):
            raise ChildError(f"it was stopped after {timeout:g} s. To wait longer, raise --timeout")
        failure, result = ours.recv()
        child.join(_EXIT_SECONDS)
    except (EOFError, ConnectionError):
        child.join(_EXIT_SECONDS)
        code = child.exitcode or 0
        failure = f"its process died: {signal.strsignal(-code) if code < 0 else f'exit status {code}'}"
    finally:
        child.kill()
        child.join()
        ours.close()
    if failure:
        raise ChildError(failure)
    return cast(_Result, result)


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    os.dup2(_STDERR, _STDOUT)  # what libraries print must not end up in a JSON report
    try:
        function, arguments = connection.recv()
        connection.send(("", function(*arguments)))
    except Exception as error:
        connection.send((str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}", None))
