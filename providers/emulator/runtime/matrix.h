// The matrix instructions, each done once for a whole wave.
#pragma once

#include "../device/abi.h"

namespace emulator {

// `lanes` points at every lane's MatrixOperands. Returns false, with nothing computed, if gfx11's two half-waves
// hold different inputs.
using MatrixUnit = bool(Operation operation, void* const* lanes, bool flush_half_subnormals);

// matrix.cpp is compiled once for each.
MatrixUnit multiply_portable;
MatrixUnit multiply_avx2;

}  // namespace emulator
