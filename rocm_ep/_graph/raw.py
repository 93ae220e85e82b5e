"""Arrays and text as bytes."""

import numpy as np

from rocm_ep._graph.model import Array


def array_bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def decode_text(data: bytes | memoryview) -> str:
    """ONNX's strings are meant to be UTF-8. Other bytes survive the way back through `encode_text`."""
    return str(data, "utf-8", "surrogateescape")


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
