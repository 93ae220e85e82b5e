// AMD gfx942 and gfx950: the MFMA of bytes has a depth of 32.
#pragma once
#include "arch/cdna.cuh"

namespace rocm_ep {

struct MfmaBytes : SlicedLayout<i8, 16, 4, 64> {
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    const auto left = bit_cast<Vec<i64, 2>>(a), right = bit_cast<Vec<i64, 2>>(b);
    Ints4 total = bit_cast<Ints4>(sums);
#pragma unroll
    for (int k = 0; k < 2; ++k) total = __builtin_amdgcn_mfma_i32_16x16x32_i8(left.at[k], right.at[k], total, 0, 0, 0);
    sums = bit_cast<Sums>(total);
  }
};

}  // namespace rocm_ep
