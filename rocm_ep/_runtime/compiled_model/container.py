"""The bytes of one EPContext node. Every later rocm-ep must read what this one writes."""

import struct
import zlib
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from rocm_ep._base.errors import ModelError
from rocm_ep._graph.mapping import private_copy

MAGIC = b"ROCMEPCX"
VERSION = 1
ALIGNMENT = 64

_HEADER = struct.Struct("<8sII")  # magic, version, number of sections
_ENTRY = struct.Struct("<QQI4x")  # offset, length, CRC-32

Piece = bytes | bytearray | memoryview


class Section(IntEnum):
    DESCRIPTION = 0
    SOURCE = 1
    WEIGHTS = 2
    PLAN = 3  # the first target's, and the others' follow


def encode(sections: Sequence[Sequence[Piece]]) -> list[Piece]:
    """Each section is given, and the whole is returned, as pieces to concatenate: weights are too large to copy."""
    position = _HEADER.size + len(sections) * _ENTRY.size
    table: list[Piece] = [_HEADER.pack(MAGIC, VERSION, len(sections))]
    body: list[Piece] = []
    for pieces in sections:
        padding = -position % ALIGNMENT
        length, checksum = sum(map(len, pieces)), 0
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
        table.append(_ENTRY.pack(position + padding, length, checksum))
        body += (bytes(padding), *pieces)
        position += padding + length
    return table + body


class Container:
    """A section is checked when it is read, so that opening a plan never touches the source's weights."""

    def __init__(self, data: memoryview) -> None:
        if len(data) < _HEADER.size or data[: len(MAGIC)] != MAGIC:
            raise damaged("it does not start as one that rocm-ep wrote")
        _, version, count = _HEADER.unpack_from(data)
        if version > VERSION:
            raise ModelError(
                f"The compiled model is in format {version}, and this rocm-ep reads up to {VERSION}. "
                "Upgrade rocm-ep, or compile the original model with this one."
            )
        if not version or count < len(Section) or _HEADER.size + count * _ENTRY.size > len(data):
            raise damaged("its table of sections is incomplete")
        self._data = data
        self._entries = [_ENTRY.unpack_from(data, _HEADER.size + section * _ENTRY.size) for section in range(count)]
        if any(offset + length > len(data) for offset, length, _ in self._entries):
            raise damaged("it is truncated")

    def read(self, section: Section, number: int = 0) -> memoryview:
        """`number` counts plans."""
        if section + number >= len(self._entries):
            raise damaged("its table of sections is incomplete")
        offset, length, checksum = self._entries[section + number]
        data = self._data[offset : offset + length]
        if section != Section.WEIGHTS:  # what is parsed must stay what was checked, though its file changes
            data = private_copy(np.frombuffer(data, np.uint8)).data
        if zlib.crc32(data) != checksum:
            raise damaged(f"the checksum of its {section.name.lower()} is wrong")
        return data


def damaged(cause: str) -> ModelError:
    return ModelError(f"The compiled model is damaged: {cause}. Copy it again, or run `rocm-ep compile` again.")
