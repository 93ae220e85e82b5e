// The dot product of two float16 pairs, with a float32 sum.
#pragma once
#include "arch/amd.cuh"

namespace rocm_ep {

struct PackedDot {
  static ROCM_EP_INLINE float accumulate(float sum, const Vec<f16, 8>& a, const Vec<f16, 8>& b) {
    const auto a_pairs = bit_cast<Vec<Halves2, 4>>(a), b_pairs = bit_cast<Vec<Halves2, 4>>(b);
#pragma unroll
    for (int k = 0; k < 4; ++k) sum = __builtin_amdgcn_fdot2(a_pairs.at[k], b_pairs.at[k], sum, false);
    return sum;
  }
};

}  // namespace rocm_ep
