// A plan whose kernels and weights are on the device. Runs share it, and change only its count of draws.
#pragma once

#include <atomic>
#include <random>

#include "device.h"
#include "plan.h"

namespace rocm_ep {

struct LoadedPlan {
  LoadedPlan(Device& device, std::span<const char> blob);

  std::int64_t draw(bool seeded) const { return seeded ? seeded_draws_++ : entropy_ + other_draws_++; }

  Device& device;
  Plan plan;
  std::vector<Owned<CUmodule>> modules;
  std::vector<Function> functions;  // one for each of the plan's kernels
  Owned<CUdeviceptr> constants;

 private:
  const std::uint64_t entropy_ = std::uint64_t{std::random_device{}()} << 30;
  mutable std::atomic<std::uint64_t> seeded_draws_ = 0, other_draws_ = 0;
};

}  // namespace rocm_ep
