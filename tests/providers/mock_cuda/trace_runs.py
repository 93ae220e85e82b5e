"""Prints the driver calls of five runs of one shape, a line each. test_cuda_provider.py runs it on the mock driver."""

import ctypes
import sys

import numpy as np

from rocm_ep._plan.encoding import encode_plan
from rocm_ep._plan.program import Op
from rocm_ep._runtime.registry import open_provider
from tests.support.plans import KERNELS, Assembler, make_plan

take_calls = ctypes.CDLL("libcuda.so.1").mock_take_calls
take_calls.restype = ctypes.c_char_p

a = Assembler()
a.compute(Op.FAULT_WORD)
for port in range(3):
    a.launch("copy_words", a.input(port), a.output(port, 128), 128)
provider = open_provider("CUDAExecutionProvider", dict(option.split("=") for option in sys.argv[1:]))
plan = make_plan(provider.target, [b"\x7fELF"] * len(KERNELS), a, inputs=["i4"] * 3, outputs=["i4"] * 3)
executable = provider.load(encode_plan(plan), 3)
for _ in range(5):
    take_calls()
    executable.run([np.ones(128, np.int32)] * 3)
    print(take_calls().decode())
