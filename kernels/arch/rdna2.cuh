// AMD gfx103x: no matrix unit, but packed dot products of float16 pairs and of bytes.
#pragma once
#include "arch/rdna.cuh"
#include "arch/signed_dot.cuh"
#include "fma_atom.cuh"

namespace rocm_ep {

constexpr u32 BUFFER_FORMAT = 0x31014000;

struct PackedDot {
  static ROCM_EP_INLINE float accumulate(float sum, const Vec<f16, 8>& a, const Vec<f16, 8>& b) {
    const auto a_pairs = bit_cast<Vec<Halves2, 4>>(a), b_pairs = bit_cast<Vec<Halves2, 4>>(b);
#pragma unroll
    for (int k = 0; k < 4; ++k) sum = __builtin_amdgcn_fdot2(a_pairs.at[k], b_pairs.at[k], sum, false);
    return sum;
  }
};

using DotHalf = FmaAtom<f16, PackedDot>;
using DotBytes = FmaAtom<i8, ByteDot>;

}  // namespace rocm_ep

#include "arch/buffer_loads.cuh"
