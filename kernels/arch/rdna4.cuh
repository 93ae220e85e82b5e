// AMD gfx12: WMMA. Each half of a wave holds half of K, and eight consecutive rows of the result.
#pragma once
#include "arch/mixed_dot.cuh"
#include "arch/pair_dot.cuh"
#include "arch/rdna.cuh"

namespace rocm_ep {

constexpr u32 BUFFER_FORMAT = 0x31004000;

struct WmmaHalf : SlicedLayout<f16, 8, 8>, Sinking {
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    sums = bit_cast<Sums>(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(bit_cast<Halves8>(a), bit_cast<Halves8>(b),
                                                                           bit_cast<Floats8>(sums)));
  }
};

struct WmmaBytes : SlicedLayout<i8, 16, 8, 32>, Sinking {
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    const auto left = bit_cast<Vec<Ints2, 2>>(a), right = bit_cast<Vec<Ints2, 2>>(b);
    Ints8 total = bit_cast<Ints8>(sums);
#pragma unroll
    for (int k = 0; k < 2; ++k)
      total = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, left.at[k], true, right.at[k], total, false);
    sums = bit_cast<Sums>(total);
  }
};

}  // namespace rocm_ep

#include "arch/buffer_loads.cuh"
