"""Threads that work can do without.

A ThreadPoolExecutor refuses work once the main thread has ended, as a server's may have. From Python 3.12 on, no thread
at all starts in an exit handler, and a container may limit their number.
"""

from collections.abc import Callable
from threading import Thread


def try_to_start(thread: Thread) -> bool:
    try:
        thread.start()
    except RuntimeError:
        return False
    return True


def start_or_run(work: Callable[[], None], name: str, count: int, started: list[Thread]) -> None:
    """Calls `work` on up to `count` new threads, or on this one if none starts.

    They are added to `started` one by one, so that the caller can join them after Ctrl-C too.
    """
    for _ in range(count):
        started.append(Thread(target=work, name=name))
        if not try_to_start(started[-1]):
            started.pop()
            break
    if count and not started:
        work()
