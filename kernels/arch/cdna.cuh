// AMD Instinct (gfx908, gfx90a, gfx942, gfx950): MFMA, in float16 and in true float32.
#pragma once
#include "arch/gcn.cuh"
#include "arch/pair_dot.cuh"
#include "arch/signed_dot.cuh"

namespace rocm_ep {

constexpr u32 BUFFER_FORMAT = 0x00020000;

struct MfmaHalf : SlicedLayout<f16, 4, 4> {
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    sums = bit_cast<Sums>(__builtin_amdgcn_mfma_f32_16x16x16f16(bit_cast<Halves4>(a), bit_cast<Halves4>(b),
                                                                bit_cast<Floats4>(sums), 0, 0, 0));
  }
};

// Four instructions of depth 4.
struct MfmaFloat : SlicedLayout<float, 4, 4> {
  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    Floats4 total = bit_cast<Floats4>(sums);
#pragma unroll
    for (int k = 0; k < 4; ++k) total = __builtin_amdgcn_mfma_f32_16x16x4f32(a.at[k], b.at[k], total, 0, 0, 0);
    sums = bit_cast<Sums>(total);
  }
};

}  // namespace rocm_ep

#include "arch/buffer_loads.cuh"
