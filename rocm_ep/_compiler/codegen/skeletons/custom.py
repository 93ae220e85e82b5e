"""A user's kernel becomes a device function, called from an entry point that takes the plan's 64-bit arguments."""

import functools
import hashlib
import json
import logging
import re
import struct

from rocm_ep._base.errors import CompileError
from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.primitives.custom import CustomCall
from rocm_ep._compiler.primitives.dtypes import C_NAMES, FLOAT16, DType
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._toolchain.hipify.hazards import find_hazards
from rocm_ep._toolchain.hipify.lexer import call_punctuation, line_of, tokenize
from rocm_ep._toolchain.hipify.project import Project, declared_names
from rocm_ep._toolchain.hipify.translate import hipify
from rocm_ep._toolchain.source import KernelSource

# Run-time compilers have no headers. kernels/custom.cuh stands in for these.
_PROVIDED_HEADER = re.compile(
    r"[<\"](?:cuda|cuda_runtime|cuda_fp16|device_launch_parameters|c?(?:stdint|stddef|math|float))(?:\.h)?[>\"]"
)
_KERNEL = """\
namespace rocm_ep_custom::user {{
#line 1 {file}
{source}
#line 1 {call_site}
extern "C" __global__ void __launch_bounds__({threads}) {symbol}({parameters}) {{ {aliases}{kernel}({values}); }}
}}
using rocm_ep_custom::user::{symbol};
"""

_log = logging.getLogger("rocm_ep")


@generates(CustomCall)
def custom_call(environment: Environment, group: Group, call: CustomCall) -> list[Launch]:
    operator, target = call.operator, environment.target
    if operator.shared_bytes > target.lds_bytes:
        raise CompileError(
            f"The operator {operator.domain}.{operator.name} asks for {operator.shared_bytes} bytes of shared memory, "
            f"and {target.arch} has {target.lds_bytes}. Register it with fewer shared_bytes."
        )
    words = (
        struct.unpack("q", struct.pack("d", item))[0] if isinstance(item, float) else item for item in call.arguments
    )
    arguments = (*call.sources, *call.outputs, *words)
    return [Launch(_kernel_source(call, target), operator.threads, operator.shared_bytes, call.blocks, arguments)]


def _kernel_source(call: CustomCall, target: Target) -> KernelSource:
    operator = call.operator
    pointers = [f"const {_type_name(tensor.dtype)}*" for tensor in call.sources]
    pointers += [f"{_type_name(tensor.dtype)}*" for tensor in call.outputs]
    types = [*pointers, *["long long"] * len(call.arguments)]
    values = [f"rocm_ep_{position}" for position in range(len(types))]
    parameters = ", ".join(f"{type_name} {value}" for type_name, value in zip(types, values, strict=True))
    for position, argument in enumerate(call.arguments, len(pointers)):
        if isinstance(argument, float):
            values[position] = f"static_cast<float>(::rocm_ep::bit_cast<double>({values[position]}))"
    bound = {rule.element: tensor.dtype for rule, tensor in zip(operator.inputs, call.sources, strict=True)}
    used = (name for name in operator.type_variables if re.search(rf"<.*\b{name}\b", operator.kernel))
    text = {
        "file": json.dumps(operator.file, ensure_ascii=False),
        "source": _device_code(operator.source, operator.file, target),
        "call_site": json.dumps(f"the call of {operator.kernel} with the registered inputs, outputs and arguments"),
        "threads": operator.threads,
        "parameters": parameters,
        "aliases": "".join(f"using {name} = {_type_name(bound[name])}; " for name in used),
        "kernel": operator.kernel,
        "values": ", ".join(values),
    }
    symbol = f"custom_{hashlib.sha256(ascii(text).encode()).hexdigest()[:16]}"
    body = _KERNEL.format(symbol=symbol, **text)
    return KernelSource(symbol, (f"arch/{target.header}", "custom.cuh"), body, is_users=True)


def _type_name(dtype: DType) -> str:
    if dtype == FLOAT16:
        return "::rocm_ep_custom::half"
    return f"::rocm_ep::{C_NAMES[dtype]}" if dtype.kind in "iu" else C_NAMES[dtype]


@functools.lru_cache(maxsize=64)  # which also makes each warning appear once
def _device_code(source: str, file: str, target: Target) -> str:
    """In the target's dialect. Every line keeps its number."""
    code = _without_launch_syntax(source, file)
    if target.vendor != "amd":
        return code
    translation = hipify(code, Project(declared_names(code)))
    if translation.problems:
        raise CompileError("\n".join(problem.describe(file) for problem in translation.problems))
    for hazard in find_hazards(code) if target.wave_size == 64 else ():
        _log.warning("%s", hazard.describe(file))
    return translation.text


def _without_launch_syntax(source: str, file: str) -> str:
    code = list(source)
    for token in tokenize(source):
        start, end = token.span()
        if token[0] == "__global__":
            code[start:end] = "__device__"
        elif token[0] == "__launch_bounds__" and (marks := call_punctuation(token)):
            code[start : marks[-1].end()] = re.sub(r"[^\r\n\\]", " ", source[start : marks[-1].end()])
        elif token.lastgroup == "include":
            if not _PROVIDED_HEADER.fullmatch(token["header"]):
                raise CompileError(
                    f"{file}:{line_of(token)}: error: a custom operator cannot include {token['header']}. "
                    "Copy what the kernel needs into its source."
                )
            code[start:end] = " " * (end - start)
    return "".join(code)
