// The dot product of four bytes as gfx11 and gfx12 have it, with a flag for each operand that says it is signed.
#pragma once
#include "types.cuh"

namespace rocm_ep {

struct ByteDot {
  static ROCM_EP_INLINE i32 accumulate(i32 sum, const Vec<i8, 16>& a, const Vec<i8, 16>& b) {
    const auto left = bit_cast<Vec<i32, 4>>(a), right = bit_cast<Vec<i32, 4>>(b);
#pragma unroll
    for (int k = 0; k < 4; ++k) sum = __builtin_amdgcn_sudot4(true, left.at[k], true, right.at[k], sum, false);
    return sum;
  }
};

}  // namespace rocm_ep
