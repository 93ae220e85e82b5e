"""A plan as bytes. providers/cuda/portable/plan.cpp reads them, and checks them.

    header     magic, version, size of the whole, size of the tables, Adler-32 of the tables
    tables     the files that hold weights, and the extents of those weights in them; then the body, as bytes:
               target, inputs, outputs, modules, kernels, the constants' places, variants
    constants  those that no file holds, as they will lie on the device

On the device the small constants come first, and each extent follows the blob's own constants at the next aligned
place. So the body is the same wherever the large constants are kept.

Every number is a little-endian 64-bit word. A list is its length, then its items. Bytes and text are their length, then
their content padded to a word. The format is private to one version of rocm-ep: change it freely, and raise _VERSION.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._graph.raw import array_bytes
from rocm_ep._plan.element_types import ELEMENT_TYPES
from rocm_ep._plan.program import Plan, Program

_MAGIC = b"ROCMPLAN"
_VERSION = 3
_HEADER = struct.Struct("<8s4Q")
_WORD = 8
_ALIGNMENT = 256
_LARGE_BYTES = 4096

Bytes = bytes | bytearray | memoryview


class WeightFile(NamedTuple):
    """The library reads it by the first name that still leads to this very file, unchanged."""

    names: Sequence[str]
    inode: int
    size: int
    modified_ns: int


class Extent(NamedTuple):
    file: int
    offset: int
    size: int


class PlanParts(NamedTuple):
    body: Bytes
    small: Sequence[memoryview]
    large: Mapping[int, memoryview]  # by a position in Plan.constants


class _Tables(bytearray):
    def add_words(self, *words: int) -> None:
        self.extend(struct.pack(f"<{len(words)}q", *words))

    def add_bytes(self, content: Bytes) -> None:
        self.add_words(len(content))
        self.extend(content)
        self.extend(_padding(len(content), _WORD))

    def add_text(self, text: str) -> None:
        self.add_bytes(text.replace("\0", "\\0").encode(errors="backslashreplace"))


def encode_plan(plan: Plan) -> bytes:
    """A blob that needs no file. The weights are copied once, into it."""
    parts = split_plan(plan)
    return join_plan(parts.body, padded([*parts.small, *parts.large.values()]))


def split_plan(plan: Plan) -> PlanParts:
    """Constants that are one object share their place."""
    small, large, order = sort_constants(plan.constants)
    tables = _Tables()
    tables.add_text(plan.target)
    for ports in (plan.inputs, plan.outputs):
        tables.add_words(len(ports))
        for port in ports:
            tables.add_text(port.name)
            tables.add_words(ELEMENT_TYPES[np.dtype(port.dtype)], port.rank)
    _add_kernels(tables, plan)
    _add_places(tables, small | large, order)
    tables.add_words(len(plan.variants))
    for program in plan.variants:
        _add_program(tables, program)
    return PlanParts(tables, list(small.values()), large)


def sort_constants(arrays: Sequence[Array]) -> tuple[dict[int, memoryview], dict[int, memoryview], list[int]]:
    """The small and the large ones, each by the first position that has it. Then that position for every array."""
    first: dict[int, int] = {}
    order = [first.setdefault(id(array), position) for position, array in enumerate(arrays)]
    constants = {position: array_bytes(arrays[position]) for position in first.values()}
    small = {position: content for position, content in constants.items() if len(content) < _LARGE_BYTES}
    return small, {position: content for position, content in constants.items() if position not in small}, order


def join_plan(
    body: Bytes, constants: Sequence[Bytes], files: Sequence[WeightFile] = (), extents: Sequence[Extent] = ()
) -> bytes:
    """`constants` are those that the blob itself holds, already padded."""
    tables = _Tables()
    tables.add_words(len(files))
    for file in files:
        tables.add_words(len(file.names))
        for name in file.names:
            tables.add_bytes(os.fsencode(name))
        tables.extend(struct.pack("<3Q", file.inode, file.size, file.modified_ns % 2**64))
    tables.add_words(len(extents), *(word for extent in extents for word in extent))
    tables.add_bytes(body)
    tables.extend(_padding(_HEADER.size + len(tables), _ALIGNMENT))
    size = _HEADER.size + len(tables) + sum(map(len, constants))
    return b"".join([_HEADER.pack(_MAGIC, _VERSION, size, len(tables), zlib.adler32(tables)), tables, *constants])


def names_files(blob: Bytes) -> bool:
    return any(blob[_HEADER.size : _HEADER.size + _WORD])


def padded(constants: Iterable[Bytes]) -> list[Bytes]:
    """Pieces to join, so that each constant is aligned."""
    return [piece for constant in constants for piece in (constant, _padding(len(constant), _ALIGNMENT))]


def _padding(size: int, alignment: int) -> bytes:
    return bytes(-size % alignment)


def _add_kernels(tables: _Tables, plan: Plan) -> None:
    """Equal modules are stored once, and unused ones not at all."""
    images = [bytes(module) for module in plan.modules]
    numbers = {image: number for number, image in enumerate(dict.fromkeys(images[k.module] for k in plan.kernels))}
    tables.add_words(len(numbers))
    for image in numbers:
        tables.add_bytes(image)
    tables.add_words(len(plan.kernels))
    for kernel in plan.kernels:
        tables.add_words(numbers[images[kernel.module]])
        tables.add_text(kernel.symbol)
        tables.add_words(kernel.threads, kernel.lds_bytes, kernel.starts_early)


def _add_places(tables: _Tables, constants: Mapping[int, memoryview], order: Sequence[int]) -> None:
    offsets, end = {}, 0
    for key, constant in constants.items():
        offsets[key], end = end, end + len(constant) + -len(constant) % _ALIGNMENT
    tables.add_words(len(order))
    for key in order:
        tables.add_words(offsets[key], len(constants[key]))


def _add_program(tables: _Tables, program: Program) -> None:
    tables.add_words(len(program.registers), *program.registers, len(program.messages))
    for message in program.messages:
        tables.add_text(message)
    tables.add_words(len(program.instructions))
    for instruction in program.instructions:
        tables.add_words(instruction.op, len(instruction.operands), *instruction.operands)
