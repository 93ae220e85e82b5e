// AMD gfx103x: no matrix unit, but packed dot products of float16 pairs and of bytes.
#pragma once
#include "arch/pair_dot.cuh"
#include "arch/rdna.cuh"
#include "arch/signed_dot.cuh"
#include "fma_atom.cuh"

namespace rocm_ep {

constexpr u32 BUFFER_FORMAT = 0x31014000;

using DotHalf = FmaAtom<f16, PackedDot>;
using DotBytes = FmaAtom<i8, ByteDot>;

}  // namespace rocm_ep

#include "arch/buffer_loads.cuh"
