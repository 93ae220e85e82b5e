"""The errors that we raise. Each message names the cause and the way out."""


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


class NeedsInputShapesError(Error):
    """A partition can be compiled only once its inputs are at hand.

    The caller retries with the rank of every input, and the length of each 1-D integer input.
    """
