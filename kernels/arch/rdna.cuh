// AMD gfx10 and later: waves of 32. Cards with no atom of their own stop here, and use scalar FMA.
#pragma once
#include "arch/amd.cuh"

namespace rocm_ep {

constexpr int WAVE = 32;

}  // namespace rocm_ep
