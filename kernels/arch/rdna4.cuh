// AMD gfx12: WMMA. Each half of a wave holds half of K, and eight consecutive rows of the result.
#pragma once
#include "arch/rdna.cuh"

namespace rocm_ep {

struct WmmaHalf : SlicedLayout<f16, 8, 8> {
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    sums = bit_cast<Sums>(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(bit_cast<Halves8>(a), bit_cast<Halves8>(b),
                                                                           bit_cast<Floats8>(sums)));
  }
};

}  // namespace rocm_ep
