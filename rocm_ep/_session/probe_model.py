"""Models with next to no nodes, through which onnxruntime shows the settings that it has no getter for.

They are encoded here because importing onnx takes longer than a warm start.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from onnxruntime.capi import _pybind_state

from rocm_ep._graph.raw import encode_text

UNSET = (0,) * 9  # the shape of a tensor that nothing has replaced
FLOAT = 1
SPARE = "rocm-ep spare"  # a name that no model has
LEAST_LOGGING = 4

_IR_VERSION, _OPSET = 10, 21
_ATTRIBUTE_INT, _EXTERNAL = 2, 1


def open_probe(parts: Iterable[bytes], options: Any) -> Any:
    """onnxruntime's inner session, since the outer one may pick providers, and logs what fails."""
    session = load_probe(parts, options)
    session.initialize_session([], [], set())
    return session


def load_probe(parts: Iterable[bytes], options: Any) -> Any:
    graph = _field(2, "probe") + b"".join(parts)
    model = _field(1, _IR_VERSION) + _field(8, _field(2, _OPSET)) + _field(7, graph)
    return _pybind_state.InferenceSession(options, model, False, False)


def spare_output() -> bytes:
    """A graph needs some output."""
    return initializer(SPARE, FLOAT) + graph_output(SPARE, FLOAT)


def initializer(name: str, element_type: int) -> bytes:
    return _field(5, b"".join(_field(1, size) for size in UNSET) + _field(2, element_type) + _field(8, name))


def external_initializer(name: str, location: str) -> bytes:
    place = _field(13, _field(1, "location") + _field(2, location))
    return _field(5, _field(2, FLOAT) + _field(8, name) + place + _field(14, _EXTERNAL))


def graph_input(name: str, element_type: int) -> bytes:
    return _field(11, _value(name, element_type))


def sized_input(name: str, names: Sequence[str], denotations: Sequence[str]) -> bytes:
    """It has a dimension of each name, and then one of each denotation."""
    dims = [*(_field(2, item) for item in names), *(_field(3, item) for item in denotations)]
    return _field(11, _value(name, FLOAT, _field(2, b"".join(_field(1, dim) for dim in dims))))


def graph_output(name: str, element_type: int) -> bytes:
    return _field(12, _value(name, element_type))


def cast(source: str, result: str, element_type: int) -> bytes:
    to = _field(1, "to") + _field(3, element_type) + _field(20, _ATTRIBUTE_INT)
    return _field(1, _field(1, source) + _field(2, result) + _field(4, "Cast") + _field(5, to))


def _value(name: str, element_type: int, shape: bytes = b"") -> bytes:
    return _field(1, name) + _field(2, _field(1, _field(1, element_type) + shape))


def _field(number: int, value: int | str | bytes) -> bytes:
    """`number` is the field's in onnx.proto."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = encode_text(value) if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    shifts = range(0, max(value.bit_length(), 1), 7)
    return bytes(value >> shift & 0x7F | 0x80 * (shift != shifts[-1]) for shift in shifts)
