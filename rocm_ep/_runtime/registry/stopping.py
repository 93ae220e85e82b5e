"""Lets a provider ask, during a long run, whether the caller wants it stopped."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_question: ContextVar[Callable[[], bool] | None] = ContextVar("should stop", default=None)


@ctypes.CFUNCTYPE(ctypes.c_int32)  # type: ignore[untyped-decorator]
def _should_stop() -> bool:
    question = _question.get()
    return question is not None and question()


_SHOULD_STOP_ADDRESS = ctypes.cast(_should_stop, ctypes.c_void_p).value


def stop_check() -> int | None:
    """The `should_stop` of a run that this thread starts now."""
    return None if _question.get() is None else _SHOULD_STOP_ADDRESS


@contextmanager
def stopping_when(question: Callable[[], bool]) -> Iterator[None]:
    """Applies to this thread's bound runs meanwhile."""
    token = _question.set(question)
    try:
        yield
    finally:
        _question.reset(token)
