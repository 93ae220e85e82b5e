// AMD gfx11: WMMA. Both halves of a wave hold all of K, and they take alternate rows of the result.
#pragma once
#include "arch/mixed_dot.cuh"
#include "arch/pair_dot.cuh"
#include "arch/rdna.cuh"

namespace rocm_ep {

constexpr u32 BUFFER_FORMAT = 0x31004000;

struct WmmaHalf : SlicedLayout<f16, 16, 8>, Sinking {
  static ROCM_EP_INLINE int row(int lane, int i) { return 2 * i + lane / 16; }

  static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    sums = bit_cast<Sums>(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(bit_cast<Halves16>(a), bit_cast<Halves16>(b),
                                                                     bit_cast<Floats8>(sums)));
  }

  // The lower half of the wave has the even values of K, and the upper half the odd ones.
  static ROCM_EP_INLINE Left as_left(const Sums& sums, float (&total)[1]) {
    const auto own = bit_cast<Vec<u32, 4>>(SlicedLayout::as_left(sums, total));
    const u32 first_halves = threadIdx.x & 16 ? 0x01000504 : 0x05040100;
    Vec<u32, 8> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 other = exchange_word(own.at[i], 16);
      words.at[2 * i] = __builtin_amdgcn_perm(other, own.at[i], first_halves);
      words.at[2 * i + 1] = __builtin_amdgcn_perm(other, own.at[i], first_halves + 0x02020202);
    }
    return bit_cast<Left>(words);
  }
};

struct WmmaBytes : SlicedLayout<i8, 32, 8, 32>, Sinking {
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

#include "arch/buffer_loads.cuh"
