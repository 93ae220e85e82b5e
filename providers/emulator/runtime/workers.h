// The host threads that run blocks.
//
// Each has its LDS and its threadIdx at the same distance from its thread pointer, so kernels reach them as ordinary
// thread-local variables, with no call. The module loader fills in the distances that this file reports.
#pragma once

#include <cstddef>

#include "block.h"

namespace emulator {

// For the static LDS of all the kernels in a module together.
constexpr size_t kStaticLdsCapacity = 4 << 20;

ptrdiff_t position_offset();
ptrdiff_t static_lds_offset();

// Dynamic LDS ends where the guard pages begin, so its start depends on its size.
ptrdiff_t dynamic_lds_offset(size_t bytes);

// Runs every block, and throws the first fault. One call at a time.
void run_grid(const Grid& grid);

}  // namespace emulator
