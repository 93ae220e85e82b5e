// What all AMD architectures share.
#pragma once
#include "types.cuh"

// A wave must finish its accesses to LDS before a barrier. At the top of a loop, LLVM drops that wait if only the
// previous iteration needs it. It cannot drop one written in assembly.
#ifndef EMULATOR_WAVE_SIZE
ROCM_EP_INLINE void rocm_ep_syncthreads() {
#ifdef __GFX12__
  asm volatile("s_wait_dscnt 0" ::: "memory");
#else
  asm volatile("s_waitcnt lgkmcnt(0)" ::: "memory");
#endif
  __syncthreads();
}
#define __syncthreads rocm_ep_syncthreads
#endif

namespace rocm_ep {

ROCM_EP_INLINE float widen(f16 value) { return static_cast<float>(bit_cast<_Float16>(value)); }
ROCM_EP_INLINE f16 to_f16(float value) { return bit_cast<f16>(static_cast<_Float16>(value)); }

// A kernel starts only once the one before it has ended.
constexpr bool STARTS_EARLY = false;
ROCM_EP_INLINE void await_inputs() {}

// AMD's optimiser copes with deeply nested integers, so nothing need be hidden from it.
template <class T>
ROCM_EP_INLINE T opaque(T value) {
  return value;
}

// The operand types of the compiler's built-ins.
typedef _Float16 Halves2 __attribute__((vector_size(4)));
typedef _Float16 Halves4 __attribute__((vector_size(8)));
typedef _Float16 Halves8 __attribute__((vector_size(16)));
typedef _Float16 Halves16 __attribute__((vector_size(32)));
typedef int Ints2 __attribute__((vector_size(8)));
typedef int Ints4 __attribute__((vector_size(16)));
typedef int Ints8 __attribute__((vector_size(32)));
typedef float Floats4 __attribute__((vector_size(16)));
typedef float Floats8 __attribute__((vector_size(32)));

// In MFMA and WMMA alike, a lane holds SLICE consecutive values of K from row (or column) `lane % 16`,
// and each group of 16 lanes takes the next slice, wrapping round at the end.
// The order of K is free as long as both operands agree, so a step can be several instructions on one read of LDS.
template <class T, int SLICE, int SUMS_PER_LANE, int WHOLE_DEPTH = 16>
struct SlicedLayout {
  using Element = T;
  using Left = Vec<T, SLICE>;
  using Right = Vec<T, SLICE>;
  using Sums = Vec<typename Summed<T>::In, SUMS_PER_LANE>;
  static constexpr int DEPTH = WHOLE_DEPTH;
  static constexpr int SUMS = SUMS_PER_LANE;
  static constexpr int NEIGHBOURS = 1;

  static ROCM_EP_INLINE int slice_start(int lane) { return lane / 16 * SLICE % DEPTH; }
  static ROCM_EP_INLINE int row(int lane, int i) { return lane / 16 * SUMS + i; }
  static ROCM_EP_INLINE int column(int lane, int) { return lane % 16; }

  static ROCM_EP_INLINE Left load_left(const T* tile, int stride, int lane) {
    return load<SLICE>(tile + lane % 16 * stride + slice_start(lane));
  }
  static ROCM_EP_INLINE Right load_right(const T* tile, int stride, int lane) { return load_left(tile, stride, lane); }
  static ROCM_EP_INLINE Right load_right_transposed(const T* tile, int stride, int lane) {
    Right fragment;
#pragma unroll
    for (int k = 0; k < SLICE; ++k) fragment.at[k] = tile[(slice_start(lane) + k) * stride + lane % 16];
    return fragment;
  }
};

}  // namespace rocm_ep
