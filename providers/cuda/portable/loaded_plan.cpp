#include "loaded_plan.h"

#include <algorithm>

#include "error.h"
#include "weights.h"

namespace rocm_ep {

LoadedPlan::LoadedPlan(Device& device, std::span<const char> blob)
    : device(device), plan(read_plan(blob, device.target)) {
  const Driver& driver = device.driver;
  for (const std::vector<char>& image : plan.modules) {
    CUmodule module = nullptr;
    ROCM_EP_CALL(driver, cuModuleLoadData, &module, image.data());
    modules.emplace_back(module, driver.cuModuleUnload);
  }

  // One function may be listed with several sizes of LDS.
  std::map<CUfunction, unsigned> most_lds;
  for (const Kernel& kernel : plan.kernels) {
    CUfunction function = nullptr;
    const CUresult status = driver.cuModuleGetFunction(&function, modules[kernel.module].get(), kernel.symbol.c_str());
    if (status != CUDA_SUCCESS) driver.raise(status, join(ROCM_EP_NAME(cuModuleGetFunction), " of ", kernel.symbol));
    functions.push_back({function, kernel.threads, kernel.lds_bytes});
    most_lds[function] = std::max(most_lds[function], kernel.lds_bytes);
  }
  for (const auto& [function, bytes] : most_lds) platform::allow_lds(driver, function, bytes);

  const Weights weights = std::exchange(plan.weights, {});
  if (!plan.constant_offsets.empty()) constants = upload_weights(device, weights);
}

}  // namespace rocm_ep
