// AMD gfx11: WMMA. Both halves of a wave hold all of K, and they take alternate rows of the result.
#pragma once
#include "arch/mixed_dot.cuh"
#include "arch/rdna.cuh"

namespace rocm_ep {

struct WmmaHalf : SlicedLayout<f16, 16, 8>, SettledInRegisters<Floats8> {
  static ROCM_EP_INLINE int row(int lane, int i) { return 2 * i + lane / 16; }

  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    sums = bit_cast<Sums>(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(bit_cast<Halves16>(a), bit_cast<Halves16>(b),
                                                                     bit_cast<Floats8>(sums)));
  }
};

struct WmmaBytes : SlicedLayout<i8, 32, 8, 32>, SettledInRegisters<Ints8> {
  static ROCM_EP_INLINE int row(int lane, int i) { return 2 * i + lane / 16; }

  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    const auto left = bit_cast<Vec<Ints4, 2>>(a), right = bit_cast<Vec<Ints4, 2>>(b);
    Ints8 total = bit_cast<Ints8>(sums);
#pragma unroll
    for (int k = 0; k < 2; ++k)
      total = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, left.at[k], true, right.at[k], total, false);
    sums = bit_cast<Sums>(total);
  }
};

}  // namespace rocm_ep
