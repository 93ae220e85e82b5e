"""Plans written by hand, over a few plain kernels, so that the executor is tested with no compiler above it."""

import numpy as np

from rocm_ep._plan.program import Instruction, Kernel, Op, Plan, Port, Program
from rocm_ep._toolchain.source import KernelSource

THREADS = 64
LDS_BYTES = 64 * 1024  # more than NVIDIA gives a block unasked

_EACH = "for (i64 i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)"
KERNELS = {
    "put": "(i64* out, i64 index, i64 value) { if (threadIdx.x == 0) out[index] = value; }",
    "copy_words": f"(const i32* x, i32* out, i64 n) {{ {_EACH} out[i] = x[i]; }}",
    "copy_bytes": f"(const u8* x, u8* out, i64 n) {{ {_EACH} out[i] = x[i]; }}",
    "add": f"(const i32* a, const i32* b, i32* out, i64 n) {{ {_EACH} out[i] = a[i] + b[i]; }}",
    "reverse": f"(const i32* x, i32* out, i64 n) {{ {_EACH} out[i] = x[n - 1 - i]; }}",
    "gather": f"""(const i32* x, i64 extent, const i32* indices, i32* out, i64 n, i32* fault_word, i64 fault) {{
        {_EACH} {{
            if (indices[i] >= 0 && indices[i] < extent) out[i] = x[indices[i]];
            else *fault_word = fault;
        }}
    }}""",
    "count_signs": """(const i32* x, i64 n, i64* counts) {
        if (threadIdx.x > 0) return;
        counts[0] = counts[1] = 0;
        for (i64 i = 0; i < n; ++i) counts[0] += x[i] > 0, counts[1] += x[i] < 0;
    }""",
    "keep_positive": """(const i32* x, i64 n, i32* out) {
        for (i64 i = 0; i < n && threadIdx.x == 0; ++i) if (x[i] > 0) *out++ = x[i];
    }""",
    "number_blocks": """(i32* out) {
        const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        if (threadIdx.x == blockDim.x - 1) out[block] = block * 1000 + blockDim.x;
    }""",
    "reverse_in_lds": f"""(const i32* x, i32* out, i64 n) {{
        i32* const tile = reinterpret_cast<i32*>(shared_memory);
        {_EACH} tile[i] = x[i];
        __syncthreads();
        {_EACH} out[i] = tile[n - 1 - i];
    }}""",
}


def kernel_sources():
    return [
        KernelSource(name, ("types.cuh",), f'using namespace rocm_ep;\nextern "C" __global__ void {name}{text}')
        for name, text in KERNELS.items()
    ]


class Register(int):
    pass


class Assembler:
    """Writes one program. Where an operand is a register, a plain integer becomes one that starts with that value."""

    def __init__(self):
        self.registers, self.instructions, self.messages = [], [], []

    def register(self, value=0):
        if isinstance(value, Register):
            return value
        self.registers.append(value)
        return Register(len(self.registers) - 1)

    def emit(self, op, *operands):
        self.instructions.append(Instruction(op, tuple(map(int, operands))))

    def compute(self, op, *values, into=None):
        return self._define(op, *map(self.register, values), into=into)

    def dim(self, index=0, axis=0):
        return self._define(Op.INPUT_DIM, index, axis)

    def input(self, index=0):
        return self._define(Op.INPUT, index)

    def constant(self, index):
        return self._define(Op.CONSTANT, index)

    def output(self, index, *dims):
        return self._define(Op.OUTPUT, index, *map(self.register, dims))

    def allocate_words(self, count):
        return self.compute(Op.ALLOCATE, self.compute(Op.MUL, count, 4))

    def read(self, op, source, count):
        results = [self.register() for _ in range(count)]
        self.emit(op, source, *results)
        return results

    def message(self, text):
        self.messages.append(text)
        return len(self.messages) - 1

    def require(self, condition, text, *values):
        self.emit(Op.REQUIRE, condition, self.message(text), *map(self.register, values))

    def launch(self, kernel, *arguments, grid=(1, 1, 1)):
        self.emit(Op.LAUNCH, list(KERNELS).index(kernel), *map(self.register, (*grid, *arguments)))

    def report(self, *values, output=0):
        """Makes an int64 output of the values."""
        out = self.output(output, len(values))
        for index, value in enumerate(values):
            self.launch("put", out, index, value)

    def program(self):
        return Program(tuple(self.registers), tuple(self.instructions), tuple(self.messages))

    def _define(self, op, *operands, into=None):
        result = self.register() if into is None else into
        self.emit(op, result, *operands)
        return result


def make_plan(target, images, *variants, inputs=("i4",), outputs=("i4",), constants=()):
    """A port is a type, for a vector, or a type and a rank. Inputs are called x0, x1, ... and outputs y0, y1, ..."""

    def ports(prefix, specifications):
        pairs = [pair if isinstance(pair, tuple) else (pair, 1) for pair in specifications]
        return tuple(Port(f"{prefix}{i}", np.dtype(dtype), rank) for i, (dtype, rank) in enumerate(pairs))

    kernels = tuple(Kernel(i, name, THREADS, LDS_BYTES if "lds" in name else 0) for i, name in enumerate(KERNELS))
    programs = tuple(variant.program() for variant in variants)
    return Plan(target, ports("x", inputs), ports("y", outputs), tuple(images), kernels, tuple(constants), programs)


def doublings(count):
    """y0 = x0 * 2**count, in that many launches, each of which frees what the one before it wrote."""
    a = Assembler()
    n, value = a.dim(), a.input()
    for step in range(count):
        result = a.output(0, n) if step == count - 1 else a.allocate_words(n)
        a.launch("add", value, value, result, n)
        if step > 0:
            a.emit(Op.FREE, value)
        value = result
    return a


def positives():
    """y0 = x0[x0 > 0], whose size the program reads back from the device."""
    a = Assembler()
    n, x, counts = a.dim(), a.input(), a.compute(Op.ALLOCATE, 16)
    a.launch("count_signs", x, n, counts)
    (count,) = a.read(Op.READ, counts, 1)
    a.launch("keep_positive", x, n, a.output(0, count))
    return a


def growing():
    """Doubles x0 three times, and reverses x1. Only the last launch depends on x1's length."""
    a = doublings(3)
    a.launch("reverse", a.input(1), a.output(1, a.dim(1)), a.dim(1))
    return a


def gathering():
    """y0 = x0[x1], where the kernel reports a bad index."""
    a = Assembler()
    a.message("Not this message.")
    fault = 1 + a.message("An index is out of range.")
    n = a.dim(1)
    a.launch("gather", a.input(0), a.dim(0), a.input(1), a.output(0, n), n, a.compute(Op.FAULT_WORD), fault)
    return a
