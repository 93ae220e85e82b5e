// A plan whose kernels and weights are on the device. Runs share it and never change it.
#pragma once

#include "device.h"
#include "plan.h"

namespace rocm_ep {

struct LoadedPlan {
  LoadedPlan(Device& device, std::span<const char> blob);

  Device& device;
  Plan plan;
  std::vector<Owned<CUmodule>> modules;
  std::vector<Function> functions;  // one for each of the plan's kernels
  Owned<CUdeviceptr> constants;
};

}  // namespace rocm_ep
