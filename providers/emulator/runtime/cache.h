// A GPU's cache of non-coherent host memory. Such memory has a second allocation, the view to which its device
// pointer leads. The view is filled when it is first used after a system fence, and written back at the next.
#pragma once

#include "memory.h"

namespace emulator {

// Before the device uses an allocation of any kind.
void fill_cache(const std::shared_ptr<const Allocation>& allocation);
void fence_system(int device);

}  // namespace emulator
