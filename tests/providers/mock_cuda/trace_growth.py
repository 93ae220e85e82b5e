"""Prints the driver calls of runs whose second input grows, a line each. It needs the mock driver."""

import ctypes

import numpy as np

from rocm_ep._plan.encoding import encode_plan
from rocm_ep._runtime.registry import open_provider
from tests.support.plans import KERNELS, growing, make_plan

take_calls = ctypes.CDLL("libcuda.so.1").mock_take_calls
take_calls.restype = ctypes.c_char_p

provider = open_provider("CUDAExecutionProvider")
plan = make_plan(provider.target, [b"\x7fELF"] * len(KERNELS), growing(), inputs=["i4"] * 2, outputs=["i4"] * 2)
executable = provider.load(encode_plan(plan), 2)
for length in range(1, 8):
    take_calls()
    executable.run([np.ones(128, np.int32), np.ones(length, np.int32)])
    print(take_calls().decode())
