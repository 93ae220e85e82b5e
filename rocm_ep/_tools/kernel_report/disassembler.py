"""A script, since comgr's LLVM and C++ library can clash with those that the caller has loaded.

Its arguments are comgr's path and the ISA. It reads JSON that maps names to code in hex, and writes their instructions.
"""

import ctypes
import json
import sys


def disassemble(comgr: ctypes.CDLL, isa: str, code: bytes) -> list[str]:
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
        raise SystemExit(f"comgr cannot disassemble {isa}")
    while address < len(code):
        if comgr.amd_comgr_disassemble_instruction(info, u64(address), None, ctypes.byref(size)):
            raise SystemExit(f"no {isa} instruction at byte {address}")
        address += size.value
    comgr.amd_comgr_destroy_disassembly_info(info)
    return instructions


if __name__ == "__main__":
    library = ctypes.CDLL(sys.argv[1])
    codes = json.load(sys.stdin).items()
    json.dump({name: disassemble(library, sys.argv[2], bytes.fromhex(code)) for name, code in codes}, sys.stdout)
