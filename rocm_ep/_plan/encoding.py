"""A plan as bytes. providers/cuda/portable/plan.cpp reads them, and checks them.

    header     magic, version, size of the whole, size of the tables, Adler-32 of the tables
    tables     target, inputs, outputs, modules, kernels, the constants' places, variants
    constants  as they will lie on the device, so that one copy from a mapped file uploads them all

Every number is a little-endian 64-bit word. A list is its length, then its items. Bytes and text are their length, then
their content padded to a word. The format is private to one version of rocm-ep: change it freely, and raise _VERSION.
"""

import struct
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from rocm_ep._plan.element_types import ELEMENT_TYPES
from rocm_ep._plan.program import Plan, Program

_MAGIC = b"ROCMPLAN"
_VERSION = 2
_HEADER = struct.Struct("<8s4Q")
_WORD = 8
_ALIGNMENT = 256


class _Tables(bytearray):
    def add_words(self, *words: int) -> None:
        self.extend(struct.pack(f"<{len(words)}q", *words))

    def add_bytes(self, content: bytes) -> None:
        self.add_words(len(content))
        self.extend(content)
        self.extend(_padding(len(content), _WORD))

    def add_text(self, text: str) -> None:
        self.add_bytes(text.replace("\0", "\\0").encode(errors="backslashreplace"))


def encode_plan(plan: Plan) -> bytes:
    """The weights are copied once, into the result. Constants that are one object share their place."""
    constants = {id(array): np.ascontiguousarray(array).reshape(-1).view(np.uint8).data for array in plan.constants}
    tables = _Tables()
    tables.add_text(plan.target)
    for ports in (plan.inputs, plan.outputs):
        tables.add_words(len(ports))
        for port in ports:
            tables.add_text(port.name)
            tables.add_words(ELEMENT_TYPES[np.dtype(port.dtype)], port.rank)
    _add_kernels(tables, plan)
    _add_places(tables, constants, [id(array) for array in plan.constants])
    tables.add_words(len(plan.variants))
    for program in plan.variants:
        _add_program(tables, program)
    tables.extend(_padding(_HEADER.size + len(tables), _ALIGNMENT))

    weights = [part for constant in constants.values() for part in (constant, _padding(len(constant), _ALIGNMENT))]
    size = _HEADER.size + len(tables) + sum(len(part) for part in weights)
    return b"".join([_HEADER.pack(_MAGIC, _VERSION, size, len(tables), zlib.adler32(tables)), tables, *weights])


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
