// Streams a plan's weights to the device, from its blob and from the files that it names.
#pragma once

#include "device.h"
#include "plan.h"

namespace rocm_ep {

// Returns once they are there. The host holds only the few pieces that are on their way.
Owned<CUdeviceptr> upload_weights(Device& device, const Weights& weights);

}  // namespace rocm_ep
