// AMD gfx10 and later: waves of 32. Cards with no atom of their own stop here, and use scalar FMA.
#pragma once
#include "arch/amd.cuh"

namespace rocm_ep {

constexpr int WAVE = 32;

// LLVM sinks a WMMA to where its result is first needed, which in a main loop is past the wait for the next step's loads.
struct Sinking {
  static constexpr bool MUST_SETTLE = true;
};

}  // namespace rocm_ep
