"""The errors that we raise. Each message names the cause and the way out."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base of every error that rocm-ep raises."""


class ModelError(Error):
    """The model is unreadable or breaks the ONNX specification."""


class InputError(Error, ValueError):
    """A feed or an argument is not valid for this session."""


class ProviderError(Error, RuntimeError):
    """A provider could not be loaded, or failed while it ran."""


class CompileError(Error, RuntimeError):
    """A kernel could not be built."""


class DeclinedError(Error):
    """A lowering cannot handle a node. The message is the reason that `get_placement()` shows."""


class NeedsInputShapesError(Error):
    """A partition can be compiled only once its inputs are at hand.

    The caller retries with the rank of every input, and the length of each 1-D integer input.
    """


class HostMemoryError(Error, MemoryError):
    """The host's memory ran out."""


@contextmanager
def reporting_exhaustion(task: str) -> Iterator[None]:
    """Turns Python's running out of memory or of stack into our errors."""
    try:
        yield
    except HostMemoryError:
        raise
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise HostMemoryError(
            f"The host has too little memory to {task}{detail}. Free some, or raise its limit."
        ) from None
    except RecursionError:
        raise ModelError(
            f"Its nodes nest too deeply to {task}. Flatten it, or raise sys.setrecursionlimit()."
        ) from None
