// AMD gfx11: WMMA. Both halves of a wave hold all of K, and they take alternate rows of the result.
#pragma once
#include "arch/rdna.cuh"

namespace rocm_ep {

struct WmmaHalf : SlicedLayout<f16, 16, 8> {
  static ROCM_EP_INLINE int row(int lane, int i) { return 2 * i + lane / 16; }

  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    sums = bit_cast<Sums>(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(bit_cast<Halves16>(a), bit_cast<Halves16>(b),
                                                                     bit_cast<Floats8>(sums)));
  }
};

}  // namespace rocm_ep
