"""Turns a code object's functions into instructions, with ROCm's comgr."""

from rocm_ep._base.errors import CompileError
from rocm_ep._base.isolation import Worker, WorkerError
from rocm_ep._toolchain.libraries import find_beside, find_hiprtc
from rocm_ep._tools.kernel_report.code_objects import read_functions, read_metadata
from rocm_ep._tools.kernel_report.disassembler import disassemble_functions


def disassemble(image: bytes) -> dict[str, list[str]]:
    """Each function's instructions, such as "v_add_f32_e32 v0, v1, v2", by its symbol.

    A branch gives its target's position in the list, as in "s_branch @12".
    """
    hiprtc = find_hiprtc()
    if hiprtc is None or (comgr := find_beside(hiprtc, "libamd_comgr.so")) is None:
        raise CompileError("Reading machine code needs libamd_comgr.so beside hipRTC. Set ROCM_PATH to ROCm's folder.")
    try:
        with Worker(quiet=True) as worker:
            isa = read_metadata(image)["amdhsa.target"]
            return worker.call(disassemble_functions, comgr, isa, read_functions(image))
    except WorkerError as error:
        raise CompileError(f"{comgr} could not read the machine code: {error}") from None
