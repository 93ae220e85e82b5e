import numpy as np

from rocm_ep._plan.program import Op
from rocm_ep._plan.text import format_plan
from tests.support.plans import KERNELS, Assembler, make_plan


def test_a_plan_reads_as_a_listing():
    a = Assembler()
    n = a.dim()
    (first,) = a.read(Op.READ_INPUT, 0, 1)
    a.require(first, "Not {}.", n)
    total = a.compute(Op.ADD, first, 2, into=a.register(5))
    a.emit(Op.GUARD, total)
    a.emit(Op.JUMP_IF_ZERO, n, 7)
    scratch = a.compute(Op.ALLOCATE, 8)
    a.launch("add", a.input(), a.constant(0), a.output(0, n), n, grid=(n, 1, 1))
    a.read(Op.READ, scratch, 2)
    a.emit(Op.FREE, scratch)
    text = format_plan(make_plan("gfx942", [b"image"] * len(KERNELS), a, constants=[np.zeros((2, 3), np.float16)]))

    tables, listing = text.split("variant 0:\n")
    assert tables.startswith("plan for gfx942\ninput 0: 'x0', int32, rank 1\noutput 0: 'y0', int32, rank 1\n")
    assert "constant 0: float16[2, 3]\n" in tables
    assert "kernel 0: put in module 0, 64 threads, 0 bytes of LDS\n" in tables
    assert [line.strip() for line in listing.splitlines()] == [
        "r2 starts as 5",
        "0  r0 = input_dim 'x0', axis 0",
        "1  r1 = read_input 'x0'",
        "2  require r1, else 'Not {}.' of (r0)",
        "3  r2 = add r1, 2",
        "4  guard r2",
        "5  jump_if_zero r0, to 7",
        "6  r5 = allocate 8",
        "7  r6 = input 'x0'",
        "8  r7 = constant #0",
        "9  r8 = output 'y0'[r0]",
        "10  launch add<<<r0, 1, 1>>>(r6, r7, r8, r0)",
        "11  r11, r12 = read r5",
        "12  free r5",
    ]
