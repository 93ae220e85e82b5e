"""Lets the command line watch compiles, for which onnxruntime's signatures have no room."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rocm_ep._toolchain.source import Progress

current_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def reporting_progress(progress: Progress | None) -> Iterator[None]:
    """Sessions report to `progress` whatever this thread makes them compile meanwhile."""
    token = current_progress.set(progress)
    try:
        yield
    finally:
        current_progress.reset(token)
