// AMD gfx9: waves of 64. Cards with no matrix unit stop here, and use scalar FMA.
#pragma once
#include "arch/amd.cuh"

namespace rocm_ep {

constexpr int WAVE = 64;

}  // namespace rocm_ep
