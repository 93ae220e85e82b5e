"""Calls comgr. It runs in a worker, since comgr's LLVM and C++ library can clash with those that the caller has."""

import ctypes
import re
from collections.abc import Mapping
from pathlib import Path

from rocm_ep._base.errors import CompileError

_BRANCH = re.compile(r"(s_branch|s_cbranch_\w+) (-?\d+)")


def disassemble_functions(library: Path, isa: str, functions: Mapping[str, bytes]) -> dict[str, list[str]]:
    comgr = ctypes.CDLL(str(library))
    return {name: _disassemble(comgr, isa, code) for name, code in functions.items()}


def _disassemble(comgr: ctypes.CDLL, isa: str, code: bytes) -> list[str]:
    u64, pointer = ctypes.c_uint64, ctypes.c_void_p
    instructions: list[str] = []

    def read_memory(address: int, destination: int, size: int, _: int) -> int:
        piece = code[address : address + size]
        ctypes.memmove(destination, piece, len(piece))
        return len(piece)

    callbacks = (
        ctypes.CFUNCTYPE(u64, u64, pointer, u64, pointer)(read_memory),
        ctypes.CFUNCTYPE(None, ctypes.c_char_p, pointer)(lambda text, _: instructions.append(text.decode().strip())),
        ctypes.CFUNCTYPE(None, u64, pointer)(lambda address, _: None),
    )
    info, size, address = u64(), u64(), 0
    if comgr.amd_comgr_create_disassembly_info(isa.encode(), *callbacks, ctypes.byref(info)):
        raise CompileError(f"comgr cannot disassemble {isa}")
    positions: dict[int, int] = {}
    while address < len(code):
        positions[address] = len(positions)
        if comgr.amd_comgr_disassemble_instruction(info, u64(address), None, ctypes.byref(size)):
            raise CompileError(f"no {isa} instruction at byte {address}")
        address += size.value
    comgr.amd_comgr_destroy_disassembly_info(info)
    for address, position in positions.items():
        if branch := _BRANCH.fullmatch(instructions[position]):
            words = ctypes.c_int16(int(branch[2])).value  # from the next instruction
            instructions[position] = f"{branch[1]} @{positions[address + 4 * (words + 1)]}"
    return instructions
