"""Looks inside an AMD code object: what each kernel uses, and its code."""

import struct
from dataclasses import dataclass
from typing import Any

import msgpack

from rocm_ep._base.errors import CompileError

_SYMBOL_TABLE, _NOTES, _DYNAMIC_SYMBOL_TABLE = 2, 7, 11
_FUNCTION = 2
_AMDGPU_METADATA = 32


@dataclass(frozen=True)
class Resources:
    wave_size: int
    max_threads: int
    vector_registers: int  # with the accumulation registers, where there are any
    scalar_registers: int
    vector_spills: int
    scalar_spills: int  # these go to the lanes of a vector register, not to memory
    scratch_bytes: int  # per lane
    static_lds_bytes: int  # the dynamic part is in the plan, not here


@dataclass(frozen=True)
class ElfSection:
    type: int
    address: int
    content: bytes
    link: int


def read_resources(image: bytes) -> dict[str, Resources]:
    """By the kernel's symbol."""
    return {
        kernel[".name"]: Resources(
            wave_size=kernel[".wavefront_size"],
            max_threads=kernel[".max_flat_workgroup_size"],
            vector_registers=kernel[".vgpr_count"],
            scalar_registers=kernel[".sgpr_count"],
            vector_spills=kernel[".vgpr_spill_count"],
            scalar_spills=kernel[".sgpr_spill_count"],
            scratch_bytes=kernel[".private_segment_fixed_size"],
            static_lds_bytes=kernel[".group_segment_fixed_size"],
        )
        for kernel in read_metadata(image)["amdhsa.kernels"]
    }


def read_sections(image: bytes) -> list[ElfSection]:
    if image[:4] != b"\x7fELF":
        raise CompileError("This hipRTC does not give plain code objects, so their kernels cannot be read.")
    table, entry_size, count = struct.unpack_from("<Q10xHH", image, 0x28)
    entries = (struct.unpack_from("<4xI8xQQQI", image, table + index * entry_size) for index in range(count))
    return [
        ElfSection(type_, address, image[start : start + size], link) for type_, address, start, size, link in entries
    ]


def read_metadata(image: bytes) -> Any:
    for section in read_sections(image):
        offset = 0
        while section.type == _NOTES and offset < len(section.content):
            name_size, size, type_ = struct.unpack_from("<III", section.content, offset)
            start = offset + 12 + (name_size + 3) // 4 * 4
            if type_ == _AMDGPU_METADATA:
                return msgpack.unpackb(section.content[start : start + size])
            offset = start + (size + 3) // 4 * 4
    raise CompileError("A code object has no AMDGPU note, so its kernels cannot be read.")


def read_functions(image: bytes) -> dict[str, bytes]:
    sections = read_sections(image)
    functions = {}
    for table in sections:
        if table.type in (_SYMBOL_TABLE, _DYNAMIC_SYMBOL_TABLE):
            names = sections[table.link].content
            for name_start, info, home, address, size in struct.iter_unpack("<IBxHQQ", table.content):
                if info & 0xF == _FUNCTION:
                    name = names[name_start : names.index(0, name_start)].decode()
                    start = address - sections[home].address
                    functions[name] = sections[home].content[start : start + size]
    return functions
