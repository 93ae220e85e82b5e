"""Turns a code object's functions into instructions, with ROCm's comgr."""

import json
import subprocess
import sys
from pathlib import Path

from rocm_ep._base.errors import CompileError
from rocm_ep._toolchain.libraries import find_beside, find_hiprtc
from rocm_ep._tools.kernel_report.code_objects import read_functions, read_metadata


def disassemble(image: bytes) -> dict[str, list[str]]:
    """Each function's instructions, such as "v_add_f32_e32 v0, v1, v2", by its symbol."""
    hiprtc = find_hiprtc()
    if hiprtc is None or (comgr := find_beside(hiprtc, "libamd_comgr.so")) is None:
        raise CompileError("Reading machine code needs libamd_comgr.so beside hipRTC. Set ROCM_PATH to ROCm's folder.")
    functions = json.dumps({name: code.hex() for name, code in read_functions(image).items()})
    script, isa = Path(__file__).with_name("disassembler.py"), read_metadata(image)["amdhsa.target"]
    done = subprocess.run([sys.executable, "-P", script, comgr, isa], input=functions, capture_output=True, text=True)
    if done.returncode:
        raise CompileError(f"{comgr} could not read the machine code: {done.stderr.strip() or done.returncode}")
    listings: dict[str, list[str]] = json.loads(done.stdout)
    return listings
