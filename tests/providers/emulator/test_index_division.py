"""The kernels divide an index by multiplying it with a reciprocal that the plan works out."""

import itertools

import numpy as np

DIVIDE = """extern "C" __global__ void divide(const long long* in, long long* out) {
  const long long* own = in + 3 * (blockIdx.x * blockDim.x + threadIdx.x);
  out[blockIdx.x * blockDim.x + threadIdx.x] = rocm_ep::quotient(rocm_ep::i64(own[0]), own[1], own[2]);
}"""


def test_every_64_bit_index_is_divided_exactly(open_hip):
    largest, hip = 2**63 - 1, open_hip("gfx1100")
    divisors = sorted({min(2**bits + step, largest) for bits in range(1, 64) for step in (-1, 0, 1)})
    cases = [
        (max(near // divisor * divisor - below, 0), divisor, 2**62 // divisor + 1)
        for divisor, near, below in itertools.product(divisors, (0, 2**31, 2**45, 2**62, largest), (0, 1))
    ]
    result = hip.allocate(8 * len(cases))
    image = hip.build({"divide": DIVIDE}, ("arch/rdna3.cuh", "math.cuh"))["divide"]
    hip.launch(hip.load(image, "divide"), len(divisors), 10, hip.upload(np.int64(cases)), result)
    assert hip.download(result, len(cases), np.int64).tolist() == [index // divisor for index, divisor, _ in cases]
