// AMD gfx942: XF32, its form of TF32, which gfx950 dropped.
#pragma once
#include "arch/cdna3.cuh"

namespace rocm_ep {

// Two instructions of depth 8, which cut their operands to ten bits of fraction.
struct MfmaTf32 : SlicedLayout<float, 4, 4> {
  // Makes up for what that loses on average, and is too little to change a value that has no more bits.
  static ROCM_EP_INLINE Vec<Floats2, 2> raised(const Left& slice) {
    return bit_cast<Vec<Floats2, 2>>(bit_cast<Floats4>(slice) * 1.000352f);
  }
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    Floats4 total = bit_cast<Floats4>(sums);
#pragma unroll
    for (int k = 0; k < 2; ++k) total = __builtin_amdgcn_mfma_f32_16x16x8_xf32(raised(a).at[k], raised(b).at[k], total, 0, 0, 0);
    sums = bit_cast<Sums>(total);
  }
};

}  // namespace rocm_ep
