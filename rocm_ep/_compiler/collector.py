"""The compiler makes many small objects that live until it ends. Searching them for cycles is wasted time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Of two threads that overlap here, the first to leave resumes it, which costs the other only time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
