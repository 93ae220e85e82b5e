// The dot product of four signed bytes, as Instinct and gfx103x have it.
#pragma once
#include "types.cuh"

namespace rocm_ep {

struct ByteDot {
  static ROCM_EP_INLINE i32 accumulate(i32 sum, const Vec<i8, 16>& a, const Vec<i8, 16>& b) {
    const auto left = bit_cast<Vec<i32, 4>>(a), right = bit_cast<Vec<i32, 4>>(b);
#pragma unroll
    for (int k = 0; k < 4; ++k) sum = __builtin_amdgcn_sdot4(left.at[k], right.at[k], sum, false);
    return sum;
  }
};

}  // namespace rocm_ep
