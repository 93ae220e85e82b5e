"""Looks inside an AMD code object: what each kernel uses, and its instructions."""

import json
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import msgpack

from rocm_ep._toolchain.libraries import find_beside, find_hiprtc

SYMBOL_TABLE, NOTES, DYNAMIC_SYMBOL_TABLE = 2, 7, 11
FUNCTION = 2
AMDGPU_METADATA = 32


@dataclass(frozen=True)
class Resources:
    wave_size: int
    max_threads: int
    vector_registers: int  # with the accumulation registers, where there are any
    scalar_registers: int
    vector_spills: int
    scalar_spills: int
    scratch_bytes: int  # per lane
    static_lds_bytes: int  # the dynamic part is in the plan, not here


@dataclass(frozen=True)
class Section:
    type: int
    address: int
    content: bytes
    link: int


def read_resources(image):
    """Each kernel's Resources, by its symbol."""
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


def disassemble(image):
    """Each function's instructions, such as "v_add_f32_e32 v0, v1, v2", by its symbol. Needs ROCm's comgr."""
    functions = {name: code.hex() for name, code in read_functions(image).items()}
    comgr = find_beside(find_hiprtc(), "libamd_comgr.so")
    command = [
        sys.executable,
        "-P",
        Path(__file__).with_name("disassembler.py"),
        comgr,
        read_metadata(image)["amdhsa.target"],
    ]
    return json.loads(subprocess.check_output(command, input=json.dumps(functions), text=True))


def read_sections(image):
    assert image[:4] == b"\x7fELF", "not a code object"
    table, entry_size, count = struct.unpack_from("<Q10xHH", image, 0x28)
    entries = (struct.unpack_from("<4xI8xQQQI", image, table + index * entry_size) for index in range(count))
    return [Section(type_, address, image[start : start + size], link) for type_, address, start, size, link in entries]


def read_metadata(image):
    for section in read_sections(image):
        offset = 0
        while section.type == NOTES and offset < len(section.content):
            name_size, size, type_ = struct.unpack_from("<III", section.content, offset)
            start = offset + 12 + (name_size + 3) // 4 * 4
            if type_ == AMDGPU_METADATA:
                return msgpack.unpackb(section.content[start : start + size])
            offset = start + (size + 3) // 4 * 4
    raise AssertionError("the code object has no AMDGPU note")


def read_functions(image):
    sections = read_sections(image)
    functions = {}
    for table in sections:
        if table.type in (SYMBOL_TABLE, DYNAMIC_SYMBOL_TABLE):
            names = sections[table.link].content
            for name_start, info, home, address, size in struct.iter_unpack("<IBxHQQ", table.content):
                if info & 0xF == FUNCTION:
                    name = names[name_start : names.index(0, name_start)].decode()
                    start = address - sections[home].address
                    functions[name] = sections[home].content[start : start + size]
    return functions
