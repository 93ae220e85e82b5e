// AMD gfx10 and later: waves of 32. Cards with no atom of their own stop here, and use scalar FMA.
#pragma once
#include "arch/amd.cuh"

namespace rocm_ep {

constexpr int WAVE = 32;

// LLVM sinks a WMMA to where its result is first needed, which in a main loop is past the wait for the next step's
// loads. Sums that have passed through `settle` were computed before it.
template <class Registers>
struct SettledInRegisters {
  template <class Sums>
  static ROCM_EP_INLINE void settle([[maybe_unused]] Sums& sums) {
#ifndef EMULATOR_WAVE_SIZE
    Registers held = bit_cast<Registers>(sums);
    asm volatile("" : "+v"(held));
    sums = bit_cast<Sums>(held);
#endif
  }
};

}  // namespace rocm_ep
