"""Makes Ctrl-C end a command even inside a native call, such as a Loop that never ends."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 3.0  # for Python to raise KeyboardInterrupt, and clean up
_INTERRUPTED_STATUS = 128 + signal.SIGINT


@contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """Python handles a signal only between bytecodes, but writes its number to the wake-up socket at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    finished = threading.Event()
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def watch() -> None:
        with reader:
            while numbers := reader.recv(64):
                if signal.SIGINT in numbers and not finished.wait(_PATIENCE_SECONDS):
                    os._exit(_INTERRUPTED_STATUS)

    threading.Thread(target=watch, name="rocm-ep-interrupts", daemon=True).start()
    previous = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        finished.set()
        writer.close()
