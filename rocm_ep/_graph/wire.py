"""Parses a ModelProto without copying its weights.

Protobuf copies every bytes field once on parsing and again on each access. So the large ones are cut out of the
encoding first, and a short token stands in for each.
"""

import os
from collections.abc import Mapping

from google.protobuf.message import DecodeError
from onnx import ModelProto

_LARGE_BYTES = 4096
_MAX_DEPTH = 100  # protobuf's own limit
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}

# For each message of onnx.proto, the field numbers that lead to bulk data.
_PATHS: Mapping[str, Mapping[int, str]] = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {4: "bytes", 5: "tensor", 6: "graph"},
    "tensor": {9: "bytes"},
}


class ParsedModel:
    """`proto`, whose `raw_data` and string attributes must be read through `resolve`. Raises DecodeError."""

    def __init__(self, encoded: memoryview) -> None:
        self._prefix = os.urandom(16)
        self._large: dict[bytes, memoryview] = {}
        try:
            self.proto = ModelProto.FromString(self._without_bulk(encoded, "model", 0))
        except IndexError:
            raise DecodeError("it ends in the middle of a field") from None

    def resolve(self, field: bytes) -> bytes | memoryview:
        return self._large.get(field, field)

    def _without_bulk(self, data: memoryview, message: str, depth: int) -> bytes:
        if message == "bytes":
            token = self._prefix + _encode_varint(len(self._large))
            self._large[token] = data
            return token
        if depth > _MAX_DEPTH:
            raise DecodeError("it is nested too deeply")
        pieces: list[bytes | memoryview] = []
        kept_from = position = 0
        while position < len(data):
            tag, position = _decode_varint(data, position)
            wire_type = tag & 7
            if wire_type == _VARINT:
                _, position = _decode_varint(data, position)
            elif wire_type == _LENGTH_DELIMITED:
                length, start = _decode_varint(data, position)
                if start + length > len(data):
                    raise DecodeError(f"it ends {start + length - len(data):,} bytes too early")
                if length >= _LARGE_BYTES and (child := _PATHS[message].get(tag >> 3)):
                    body = self._without_bulk(data[start : start + length], child, depth + 1)
                    pieces += (data[kept_from:position], _encode_varint(len(body)), body)
                    kept_from = start + length
                position = start + length
            elif wire_type in _FIXED_WIDTHS:
                position += _FIXED_WIDTHS[wire_type]
            else:
                raise DecodeError("it is not in protobuf's encoding")
        pieces.append(data[kept_from:])
        return b"".join(pieces)


def _decode_varint(data: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[position]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
        position += 1
        if shift > 63:
            raise DecodeError("it is not in protobuf's encoding")
    return value | byte << shift, position + 1


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
