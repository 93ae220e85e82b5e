// A plan's CONVOLVE instruction: a convolution that the tuner has given to the DNN library.
#pragma once

#include <span>

#include "device.h"

namespace rocm_ep {

// Queues it, and returns false if the library cannot. The device's first such failure is logged, and ends all tries.
bool try_library_convolution(Device& device, std::span<const std::int64_t> operands, CUstream stream);

}  // namespace rocm_ep
