// What all NVIDIA architectures share.
#pragma once
#include "types.cuh"

namespace rocm_ep {

constexpr int WAVE = 32;

// From sm_90 a kernel may start while the one before it runs. Until await_inputs() it may touch only constants.
constexpr bool STARTS_EARLY = __CUDA_ARCH__ >= 900;
ROCM_EP_INLINE void await_inputs() {
  if constexpr (STARTS_EARLY) asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

// The same integer, of which the optimiser knows nothing.
template <class T>
ROCM_EP_INLINE T opaque(T value) {
  if constexpr (sizeof(T) == 8) asm("" : "+l"(value));
  else if constexpr (sizeof(T) == 4) asm("" : "+r"(value));
  return value;
}

ROCM_EP_INLINE float widen(f16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

ROCM_EP_INLINE f16 to_f16(float value) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
}

}  // namespace rocm_ep
